import subprocess
from contextlib import contextmanager

from support.programs import BIN, running


@contextmanager
def proxy_to(upstream, store, *options):
    """Yields the running `prefixwatch proxy`, with its `url` and `port`. It has flushed once the block ends."""
    command = [BIN / "prefixwatch", "proxy", "--upstream", upstream, "--port=0", "--store", store, *options]
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.url = process.stdout.readline().split()[1]
        process.port = int(process.url.rpartition(":")[2])
        yield process
        process.terminate()
        process.log = process.communicate(timeout=30)[1]
        assert process.returncode == 0
        assert "internal error" not in process.log
        assert "Traceback" not in process.log
