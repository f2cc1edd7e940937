"""A real API server on loopback, and plain processes in place of the kubelet's containers."""

import base64
import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from support.programs import ROOT, eventually, free_port, get, need

CHART = ROOT / "deploy" / "helm" / "prefixwatch"


class Helm:
    """It knows only the cluster in its own folder's kubeconfig, if there is one."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}

    def run(self, program, *arguments, input=None, check=True):
        command = [need(program), *map(str, arguments)]
        result = subprocess.run(command, env=self.env, input=input, capture_output=True, text=True, timeout=120)
        assert not (check and result.returncode), result.stderr
        return result

    def helm(self, *arguments, values, check=True):
        return self.run("helm", *arguments, "--values=-", input=json.dumps(values), check=check)

    def render(self, **values):
        """The objects, by kind and name."""
        found = filter(None, yaml.safe_load_all(self.helm("template", "prefixwatch", CHART, values=values).stdout))
        return {(each["kind"], each["metadata"]["name"]): each for each in found}


class Cluster(Helm):
    def create(self, *objects):
        return self.run("kubectl", "create", "--warnings-as-errors", "-f-", input=yaml.safe_dump_all(objects))

    def get(self, kind, name):
        return json.loads(self.run("kubectl", "get", kind, name, "-o=json").stdout)

    def secret(self, name, key):
        return base64.b64decode(self.get("secret", name)["data"][key]).decode()


@contextmanager
def _server(command, log, **options):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def api_server(folder):
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key = free_port(), secrets.token_hex(16), folder / "signing.key"
    subprocess.run([need("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    address = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": address}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    etcd_command = [
        need("etcd"),
        f"--data-dir={folder / 'etcd'}",
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    api_command = [
        need("kube-apiserver"),
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",  # Any other refuses to advertise loopback.
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder / 'tokens.csv'}",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=https://127.0.0.1",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]
    cluster = Cluster(folder)
    with ExitStack() as stack:
        stack.enter_context(_server(etcd_command, folder / "etcd.log", env={}))
        eventually(lambda: get(f"{etcd}/health"))
        server = stack.enter_context(_server(api_command, folder / "api.log", env={}))

        def is_ready():
            assert server.poll() is None, (folder / "api.log").read_text()[-2000:]
            return not cluster.run("kubectl", "get", "namespace", "default", check=False).returncode

        eventually(lambda: "Serving securely" in (folder / "api.log").read_text() or server.poll(), 180)
        eventually(is_ready, 120)
        yield cluster


class Pod:
    """A workload's one container, with a folder for its file system and a loopback address for its network."""

    def __init__(self, cluster, workload, image, root, address):
        self.spec = workload["spec"]["template"]["spec"]
        (self.container,) = self.spec["containers"]
        self.root, self.address = root, address
        self.command = [image / "prefixwatch", *(word.replace("0.0.0.0", address) for word in self.container["args"])]
        self.env = {"PATH": f"{image}:/usr/bin:/bin"}
        for variable in self.container["env"]:
            source = variable.get("valueFrom", {}).get("secretKeyRef")
            value = cluster.secret(source["name"], source["key"]) if source else variable["value"]
            self.env[variable["name"]] = str(self._inside(value)) if value.startswith("/") else value
        volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder = self._inside(mount["mountPath"])
            folder.mkdir(parents=True, exist_ok=True)
            secret = volumes[mount["name"]].get("secret", {})
            for item in secret.get("items", ()):
                (folder / item["path"]).write_text(cluster.secret(secret["secretName"], item["key"]))
        self.options = {"env": self.env, "cwd": self._inside(self.container.get("workingDir", "/"))}

    def url(self, port_name="http"):
        (port,) = [each["containerPort"] for each in self.container["ports"] if each["name"] == port_name]
        return f"http://{self.address}:{port}"

    def probe(self, name):
        request = self.container[name]["httpGet"]
        return get(self.url(request["port"]) + request["path"])

    @contextmanager
    def running(self):
        """Yields the process once all its probes pass."""
        with _server(self.command, self.root / "log", **self.options) as process:
            try:
                eventually(lambda: process.poll() is not None or self.probe("startupProbe"), 120)
                assert process.poll() is None, (self.root / "log").read_text()
                assert self.probe("readinessProbe")
                assert self.probe("livenessProbe")
                yield process
            finally:
                process.terminate()
                process.wait(60)

    def _inside(self, path):
        return self.root / Path(path).relative_to("/")
