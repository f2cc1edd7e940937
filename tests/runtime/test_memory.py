"""Under load we add at most 150 MB, and every call still counts."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import environment
from support.watch import report_of

pytestmark = [pytest.mark.integration, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]


def peak_megabytes_and_dropped(arguments, **variables):
    command = [sys.executable, Path(__file__).with_name("apps") / "load.py", *map(str, arguments)]
    return [*map(int, subprocess.check_output(command, env=environment(**variables), timeout=900).split())]


@pytest.mark.parametrize(
    "load",
    [
        ("large_requests", 150, 5),
        ("large_requests", 20, 30),
        ("large_requests_on_full_caches", 2500, 5),
    ],
    ids=str,
)
def test_what_we_add(tmp_path, load):
    peak, dropped = peak_megabytes_and_dropped(load, PREFIXWATCH_STORE=tmp_path / "store.db")
    added = peak - peak_megabytes_and_dropped(load)[0]
    totals = report_of(tmp_path / "store.db").totals
    print(f"added {added} MB")
    assert (totals.requests + dropped, totals.unknown, totals.breaks) == (load[1], 0, 0)
    assert not dropped or "caches" in load[0]  # That load locks the store, and its rows can overflow the backlog.
    assert added <= 150
