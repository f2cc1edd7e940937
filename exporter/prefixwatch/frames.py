"""The store as pandas DataFrames, with the filters of `prefixwatch report` and the field names of its JSON.

Every function takes `store`, `since` and `until` (as `"24h"`, ISO 8601 or a datetime), and one value or a list for any
of `model`, `account`, `integration` and `release`. Times are in UTC, and are NaT where a capture gave none.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

import msgspec

from prefixwatch.errors import SettingsError
from prefixwatch.insights.finding import ORDERS, Finding, Order, ranked
from prefixwatch.insights.findings import findings_in
from prefixwatch.insights.garbage import collection_paused
from prefixwatch.insights.readiness import Readiness
from prefixwatch.insights.report import build_report, grouped, with_rates
from prefixwatch.insights.times import filter_of
from prefixwatch.model.dimensions import DIMENSIONS
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.model.tally import Tally
from prefixwatch.settings import Settings
from prefixwatch.store.occurrences import breaks_in
from prefixwatch.store.queries import Filter, Queries

try:
    import pandas as pd
except ImportError as error:
    raise ImportError("prefixwatch.frames needs pandas: pip install pandas") from error

__all__ = ["breaks", "findings", "rates", "readiness"]

Store = str | os.PathLike[str] | None
When = str | date | None
Labels = str | Iterable[str] | None

_TIMES = ("time", "first_seen", "last_seen")
_FRACTIONS = ("_rate", "share", "coverage", "agreement", "_usd", "_usd_per_month")


@collection_paused()
def breaks(
    *,
    store: Store = None,
    since: When = None,
    until: When = None,
    finding: str = "",
    limit: int | None = None,
    **labels: Labels,
) -> pd.DataFrame:
    """One row for each break, oldest first. `limit` keeps only the latest."""
    queries, where = _open(store, since, until, labels)
    if finding:
        queries.require_finding(finding)
    return of_occurrences(breaks_in(queries, where, limit, finding), finding.strip().lower())


def findings(
    *,
    store: Store = None,
    since: When = None,
    until: When = None,
    finding: str = "",
    sort: Order = "harm",
    **labels: Labels,
) -> pd.DataFrame:
    """One row for each finding, the worst first."""
    if sort not in ORDERS:
        raise SettingsError(f"Findings are sorted by {', '.join(ORDERS)}, and not by {sort!r}.")
    queries, where = _open(store, since, until, labels)
    if finding:
        queries.require_finding(finding)
    return of_findings(ranked(findings_in(queries, where, finding or None), sort))


def rates(
    by: str | Sequence[str] = "model", *, store: Store = None, since: When = None, until: When = None, **labels: Labels
) -> pd.DataFrame:
    """One row for each value of the dimensions `by`, the busiest first. A rate with nothing to divide by is NaN."""
    names = [by] if isinstance(by, str) else list(by)
    if unknown := [name for name in names if name not in DIMENSIONS]:
        raise SettingsError(f"Rates are split by {', '.join(DIMENSIONS)}, and not by {unknown[0]!r}.")
    queries, where = _open(store, since, until, labels)
    return _rates(names, grouped(queries.tallies(where), lambda series: tuple(getattr(series, name) for name in names)))


def readiness(*, store: Store = None, since: When = None, until: When = None, **labels: Labels) -> pd.DataFrame:
    """One row for each running release."""
    return of_structs(Readiness, build_report(*_open(store, since, until, labels), break_limit=0).readiness)


def of_occurrences(occurrences: Sequence[Occurrence], finding: str = "") -> pd.DataFrame:
    """`cause`, `path` and `detail` are added: those of the finding's own edit, or of the first."""
    edits = [each.edit_of(finding) if finding else each.first_edit for each in occurrences]
    added = {name: [getattr(edit, name) for edit in edits] for name in ("cause", "path", "detail")}
    return of_structs(Occurrence, occurrences).assign(**added)


def of_findings(rows: Sequence[Finding]) -> pd.DataFrame:
    return of_structs(Finding, rows)


def of_rates(by: str, tallies: Mapping[str, Tally]) -> pd.DataFrame:
    return _rates([by], {(value,): tally for value, tally in tallies.items()})


@collection_paused()
def of_structs(kind: type[msgspec.Struct], rows: Sequence[msgspec.Struct]) -> pd.DataFrame:
    """Any list of the report, such as `readiness`. Nested fields are lists and dicts, as in the JSON."""
    values = msgspec.to_builtins(list(map(msgspec.structs.astuple, rows)))
    return _typed(pd.DataFrame(values, columns=list(kind.__struct_fields__)))


def _rates(names: list[str], tallies: Mapping[tuple[str, ...], Tally]) -> pd.DataFrame:
    rows = [dict(zip(names, values, strict=True)) | with_rates(tally) for values, tally in tallies.items()]
    return _typed(pd.DataFrame(rows, columns=[*names, *with_rates(Tally())]))


def _typed(frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.columns:
        if name in _TIMES:
            seconds = frame[name].astype(float).where(frame["time_is_known"].astype(bool))
            frame[name] = pd.to_datetime(seconds, unit="s", utc=True).dt.round("ms")
        elif name.endswith(_FRACTIONS):
            frame[name] = frame[name].astype(float)
    return frame


def _open(store: Store, since: When, until: When, labels: Mapping[str, Labels]) -> tuple[Queries, Filter]:
    start, end = (each.isoformat() if isinstance(each, date) else each for each in (since, until))
    where = filter_of(start, end, labels)
    return Queries.open(Settings.load({"store": store}).store), where
