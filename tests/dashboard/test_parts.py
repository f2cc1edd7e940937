import pandas as pd
import pytest

from prefixwatch_dashboard.access import access_on
from prefixwatch_dashboard.charts import corners, lone_periods
from prefixwatch_dashboard.tables import as_csv


def test_a_rate_is_flat_across_its_period_and_no_traffic_is_a_gap():
    rates = pd.DataFrame({"name": "a", "start": [0, 60, 180], "end": [60, 120, 240], "rate": [0, 1, 0.25]})
    points = corners(rates).astype(object).fillna("gap")
    assert list(points["time"]) == [0, 60, 60, 120, 120, 180, 240, 240]
    assert list(points["rate"]) == [0, 0, 1, 1, "gap", 0.25, 0.25, "gap"]
    assert list(lone_periods(rates)["start"]) == [180]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_text_stays_text_in_csv(text):
    frame = pd.DataFrame({"name": [text], "names": [[text, "b"]], "number": [-1], "share": [float("nan")]})
    assert as_csv(frame).decode().splitlines()[1] == f'"\'{text}","\'{text}; b",-1,""'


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
