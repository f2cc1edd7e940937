"""The chart in a real API server, with its containers run as plain processes from what the image installs."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import anthropic
import pytest
import yaml

from prefixwatch.testing import serve
from support.environments import environment_with
from support.kubernetes import CHART, Pod, api_server
from support.programs import ROOT, eventually, free_port, get
from support.watch import Chat, first_edits, report_of

pytestmark = pytest.mark.integration

LOGIN = """
[auth]
redirect_uri = "http://127.0.0.1/oauth2callback"
cookie_secret = "dummy"
client_id = "dummy"
client_secret = "dummy"
server_metadata_url = "http://127.0.0.1:9/.well-known/openid-configuration"
"""


def operators_kind(kind):
    """The Prometheus Operator isn't at hand, so the API server checks only these objects' metadata."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.create(operators_kind("ServiceMonitor"), operators_kind("PrometheusRule"))
        cluster.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        cluster.run("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
        yield cluster


@pytest.fixture(scope="module")
def image():
    (extras,) = re.findall(r'"/source(\[.*\])"', (ROOT / "deploy" / "Dockerfile").read_text())
    return environment_with(
        "image", "-c", ROOT / "constraints.txt", "--reinstall-package=prefixwatch", f"{ROOT}{extras}"
    )


def install(cluster, name, entries, values):
    """No controller would finish the migration's Job, so Helm can't wait for it, and it is created apart."""
    cluster.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": entries})
    values = values | {"secret": {"name": name}}
    rendered = list(filter(None, yaml.safe_load_all(cluster.helm("template", name, CHART, values=values).stdout)))
    # Unlike Helm, this fails on an unknown field, and on a pod that the restricted security standard would refuse.
    strict = ("create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f-")
    cluster.run("kubectl", *strict, input=yaml.safe_dump_all(rendered))
    cluster.helm("install", name, CHART, "--no-hooks", values=values)
    for hook in filter(None, yaml.safe_load_all(cluster.run("helm", "get", "hooks", name).stdout)):
        cluster.create(hook)


def client_of(pod):
    return anthropic.Anthropic(api_key="dummy", base_url=pod.url(), max_retries=0)


def test_a_break_crosses_two_replicas_and_a_stopping_one_drains(cluster, image, api, postgres_server, tmp_path):
    store = postgres_server.new_database(migrate=False)
    arrived, may_answer = threading.Event(), threading.Event()

    def upstream(*request):
        arrived.set()
        may_answer.wait(60)
        return api.handle(*request)

    with ExitStack() as stack:
        values = {
            "proxy": {"upstream": stack.enter_context(serve(upstream)), "port": free_port()},
            "app": {"url": "https://watch.example", "port": free_port()},
        } | {name: {"enabled": True} for name in ("serviceMonitor", "prometheusRule", "grafanaDashboard")}
        entries = {"PREFIXWATCH_STORE": store, "PREFIXWATCH_KEY": "the fleet's key", "secrets.toml": LOGIN}
        install(cluster, "fleet", entries, values)

        def pod(kind, name, number):
            workload = cluster.get(kind, f"fleet-prefixwatch-{name}")
            return Pod(cluster, workload, image, tmp_path / f"pod-{number}", f"127.0.0.{number}")

        migration = pod("job", "migrate", 2)
        subprocess.run(migration.command, check=True, **migration.options)
        assert cluster.get("deployment", "fleet-prefixwatch-proxy")["spec"]["replicas"] == 2
        first, second, app = pod("deployment", "proxy", 3), pod("deployment", "proxy", 4), pod("deployment", "app", 5)
        stopping, _, _ = (stack.enter_context(each.running()) for each in (first, second, app))

        chat = Chat(client_of(first))
        with ThreadPoolExecutor() as threads:
            turn = threads.submit(chat.turn)
            assert arrived.wait(60)
            stopping.terminate()
            eventually(lambda: is_refused(first))
            may_answer.set()
            turn.result()
        assert stopping.wait(60) == 0
        chat.client = client_of(second)
        chat.turn(system="Be kind.")

        (endpoint,) = cluster.get("servicemonitor", "fleet-prefixwatch-proxy")["spec"]["endpoints"]
        metrics = second.url(endpoint["port"]) + endpoint["path"]
        eventually(lambda: re.search(r'breaks_by_cause_total{.*"system_rerendered".*} 1', get(metrics)))
        access = "from prefixwatch_dashboard.access import access_on; print(access_on('0.0.0.0', False))"
        assert subprocess.check_output(["python", "-c", access], text=True, **app.options) == "login\n"
    report = report_of(store)
    assert (report.totals.requests, report.totals.conversations) == (2, 1)
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")]


def is_refused(pod):
    try:
        return not pod.probe("readinessProbe")
    except OSError:
        return True


def test_on_sqlite_the_proxy_makes_the_store(cluster, image, api, tmp_path):
    with serve(api.handle) as upstream:
        values = {"sqlite": {"existingClaim": "disk"}, "proxy": {"upstream": upstream, "port": free_port()}}
        install(cluster, "small", {"PREFIXWATCH_KEY": "a key"}, values | {"app": {"behindAuthenticatingProxy": True}})
        proxy = Pod(cluster, cluster.get("deployment", "small-prefixwatch-proxy"), image, tmp_path, "127.0.0.1")
        with proxy.running():
            Chat(client_of(proxy)).break_once()
    assert report_of(tmp_path / "data" / "store.db").totals.breaks == 1


def test_a_secret_that_names_a_file_is_refused_without_being_quoted(cluster):
    with pytest.raises(AssertionError, match=r"isn't a postgresql:// URL") as refusal:
        install(cluster, "mistaken", {"PREFIXWATCH_STORE": "/tmp/s3cret.db"}, {})
    assert "s3cret" not in str(refusal.value)
