import socket
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client import CollectorRegistry

from prefixwatch.telemetry.definitions import OBSERVATIONS, START_TIME
from prefixwatch.telemetry.endpoint import MetricsEndpoint
from prefixwatch.telemetry.samples import Sample
from support.programs import BIN, eventually, free_port, get, python, running, scraped, script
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


@pytest.mark.integration
@pytest.mark.parametrize("mode", ["default", "multiprocess"])
def test_gunicorn_with_preload_gives_totals_on_one_scrape_across_restarts(tmp_path, mode):
    (tmp_path / "web.py").write_text(textwrap.dedent(APP))
    port, metrics_port, store = free_port(), free_port(), tmp_path / "store.db"
    env = {"PREFIXWATCH_STORE": store, "PREFIXWATCH_METRICS_PORT": metrics_port, "HOME": tmp_path}
    env |= {"PROMETHEUS_MULTIPROC_DIR": tmp_path} if mode == "multiprocess" else {}
    options = ["--preload", "--workers=4", "--max-requests=3", f"--bind=127.0.0.1:{port}", "--log-level=error"]
    with running([BIN / "gunicorn", *options, "web:app"], env, cwd=tmp_path):
        eventually(lambda: socket.create_connection(("127.0.0.1", port)).close() or True)
        started = eventually(lambda: scraped(metrics_port, START_TIME))
        with ThreadPoolExecutor(4) as pool:
            workers = set(pool.map(get, [f"http://127.0.0.1:{port}"] * 30))
        assert len(workers) > 4
        eventually(lambda: scraped(metrics_port, "prefixwatch_requests_total") == 90)
        assert scraped(metrics_port, "prefixwatch_breaks_total", integration="web") == 30
        assert scraped(metrics_port, START_TIME) == started > 0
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


def test_a_worker_that_takes_over_the_port_counts_from_zero():
    port = free_port()
    owner = MetricsEndpoint(CollectorRegistry(), "127.0.0.1", port)
    worker = MetricsEndpoint(CollectorRegistry(), "127.0.0.1", port)
    worker.publish([Sample(OBSERVATIONS, (), 5)])
    assert scraped(port, OBSERVATIONS) == 5
    owner.close()
    worker.publish([Sample(OBSERVATIONS, (), 7)])
    try:
        assert scraped(port, OBSERVATIONS) == 7
    finally:
        worker.close()


COUNT_ONE = """
    import os
    from prometheus_client import CollectorRegistry
    from prometheus_client.multiprocess import MultiProcessCollector
    from prefixwatch.telemetry.definitions import OBSERVATIONS, START_TIME
    from prefixwatch.telemetry.prometheus import metrics_in
    from prefixwatch.telemetry.samples import Sample

    metrics = metrics_in(registry := CollectorRegistry())
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry := CollectorRegistry())
    for is_child in (False, True):
        if is_child and os.fork():
            os.wait()
            break
        metrics.apply([Sample(OBSERVATIONS, (), 1)])
        print(registry.get_sample_value(OBSERVATIONS), registry.get_sample_value(START_TIME), flush=True)
"""


def counts_and_start_times(**variables):
    numbers = list(map(float, python(COUNT_ONE, **variables).stdout.split()))
    return numbers[::2], numbers[1::2]


def test_a_forked_child_counts_from_zero_and_says_so():
    counts, (parent, child) = counts_and_start_times()
    assert counts == [1, 1]
    assert child > parent


def test_in_multiprocess_mode_the_start_time_lasts_as_long_as_the_counts(tmp_path):
    first, again = (counts_and_start_times(PROMETHEUS_MULTIPROC_DIR=tmp_path) for _ in range(2))
    assert first[0] + again[0] == [1, 2, 3, 4]
    (started,) = {*first[1], *again[1]}
    assert started > 0


def test_under_gevent_the_port_answers_while_the_application_is_busy_and_beside_a_silent_client():
    app = """
        from gevent import monkey; monkey.patch_all()
        import os, sys
        from prometheus_client import REGISTRY
        from prefixwatch.telemetry.endpoint import MetricsEndpoint
        MetricsEndpoint(REGISTRY, "127.0.0.1", int(sys.argv[1]))
        os.read(0, 1)  # Blocks every greenlet.
    """
    port = free_port()
    with (
        running([*script(app), port], stdin=subprocess.PIPE),
        eventually(lambda: socket.create_connection(("127.0.0.1", port))),
    ):
        assert scraped(port, START_TIME) > 0
