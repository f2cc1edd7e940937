import time

import pytest

from support.browser import app
from support.programs import eventually, free_port
from support.prometheus import PANELS, expanded, prometheus
from support.viewer import CAUSES_PANEL
from support.watch import report_of

HOUR = 3600


@pytest.mark.integration
def test_within_a_minute_the_demo_has_a_bad_release_on_which_grafana_and_the_app_agree(tmp_path):
    port, store = free_port(), tmp_path / "demo.db"
    job = {"job_name": "prefixwatch", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    with prometheus(tmp_path, scrape_configs=[job]) as server, app("demo", f"--metrics-port={port}", "--store", store):

        def shown(title):
            return server.values(expanded(PANELS[title], HOUR))

        def stored():
            return report_of(store, since=time.time() - HOUR).totals.breaks

        eventually(lambda: any(("integration", "returns-bot") in row for row in shown(CAUSES_PANEL)), 60)
        # The traffic goes on, so Grafana's figure must reach one of the app's, and not pass a later one.
        earlier = stored()
        (breaks,) = eventually(lambda: [each for each in shown("Breaks").values() if each >= earlier > 0])
        assert breaks <= stored() * 1.1 + 1
        query = expanded(PANELS["Breaks per minute, by outcome"], HOUR)
        assert server.ask("query_exemplars", query=query, start=time.time() - HOUR, end=time.time())
