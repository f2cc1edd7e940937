"""Under load we add at most 150 MB, and every call still counts."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import environment
from support.watch import report_of

pytestmark = [pytest.mark.integration, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]


def peak_megabytes(arguments, **variables):
    command = [sys.executable, Path(__file__).with_name("apps") / "load.py", *map(str, arguments)]
    return int(subprocess.check_output(command, env=environment(**variables), timeout=900))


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
    added = peak_megabytes(load, PREFIXWATCH_STORE=tmp_path / "store.db") - peak_megabytes(load)
    totals = report_of(tmp_path / "store.db").totals
    print(f"added {added} MB")
    assert (totals.requests, totals.unknown, totals.breaks) == (load[1], 0, 0)
    assert added <= 150
