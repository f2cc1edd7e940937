import socket
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.programs import BIN, eventually, free_port, get, running, scraped
from support.watch import Chat, report_of

APP = """
    import os
    import prefixwatch
    from prefixwatch.testing import StandIn
    from support.watch import Chat

    prefixwatch.instrument(integration="web")
    client = StandIn().client()

    def app(environ, start_response):
        Chat(client).break_once()
        start_response("200 OK", [])
        return [str(os.getpid()).encode()]
"""


@pytest.mark.parametrize("mode", ["default", "multiprocess"])
def test_gunicorn_with_preload_gives_totals_on_one_scrape_across_restarts(tmp_path, mode):
    (tmp_path / "web.py").write_text(textwrap.dedent(APP))
    port, metrics_port, store = free_port(), free_port(), tmp_path / "store.db"
    env = {"PREFIXWATCH_STORE": store, "PREFIXWATCH_METRICS_PORT": metrics_port, "HOME": tmp_path}
    env |= {"PROMETHEUS_MULTIPROC_DIR": tmp_path} if mode == "multiprocess" else {}
    options = ["--preload", "--workers=4", "--max-requests=3", f"--bind=127.0.0.1:{port}", "--log-level=error"]
    with running([BIN / "gunicorn", *options, "web:app"], env, cwd=tmp_path):
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)
        with ThreadPoolExecutor(4) as pool:
            workers = set(pool.map(get, [f"http://127.0.0.1:{port}"] * 30))
        assert len(workers) > 4
        eventually(lambda: scraped(metrics_port, "prefixwatch_requests_total") == 90)
        assert scraped(metrics_port, "prefixwatch_breaks_total", integration="web") == 30
    assert report_of(store).totals.breaks == 30


def test_a_metrics_port_that_is_taken_is_said_once_and_tried_again(api, watch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        watch.start(metrics_port=port)
        Chat(api.client()).break_once()
        watch.assert_all_accounted_for(3)
    assert caplog.text.count("can't serve metrics") == 1
    Chat(api.client()).turn()
    watch.assert_all_accounted_for(4)
    assert scraped(port, "prefixwatch_requests_total") == 4
