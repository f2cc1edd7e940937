import pytest
from streamlit.testing.v1 import AppTest

from prefixwatch_dashboard import charts, shell
from prefixwatch_dashboard.access import access_on
from prefixwatch_dashboard.tables import Share, as_csv


def test_no_traffic_is_a_gap_and_not_a_zero():
    counts = {0: (0, 4), 7200: (1, 4)}
    rows = charts.rate_rows(charts.Periods.covering(0, 10_000), ["a"], lambda start, name: counts.get(start, (0, 0)))
    assert [row["rate"] for row in rows] == [0, None, 0.25]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_text_stays_text_in_csv(text):
    assert as_csv(["a", "b", "c"], [(text, -1, Share(1, 4))]).decode().splitlines()[1] == f'"\'{text}",-1,0.25,1,4'


@pytest.mark.parametrize(
    ("host", "behind_proxy", "access"),
    [
        ("127.0.0.1", False, "local"),
        ("::1", False, "local"),
        ("0.0.0.0", False, "refused"),
        ("", False, "refused"),
        ("0.0.0.0", True, "proxy"),
    ],
)
def test_access(host, behind_proxy, access):
    assert access_on(host, behind_proxy) == access


def test_the_script_refuses_when_streamlit_is_started_on_every_address_without_us():
    page = AppTest.from_file(shell.__file__.replace("shell.py", "app.py"), default_timeout=30).run()
    assert any("needs a login" in each.proto.body for each in page.get("html"))
