"""Each page, `report` and `frames`, on a month of 10 million requests with 10,000 findings.

One minute of each release goes through the real pipeline, and SQL copies it to every minute of the release's three
days. The store takes 5 GB, in TMPDIR or at the path in STORE, where a later run reuses it. Each range ends at the
store's last request. A page's time is that of its script, without the browser's drawing.
"""

import logging
import os
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import msgspec
import streamlit as st
from sqlalchemy import Table

from benchmarks.harness import BIN, ROUNDS, against, table, timed
from benchmarks.workload import Shape, Workload
from prefixwatch import frames
from prefixwatch.insights.findings import findings_in
from prefixwatch.insights.times import filter_of
from prefixwatch.model.exchange import Exchange, Labels
from prefixwatch.model.tally import HOUR, MINUTE, Tally, minute_of
from prefixwatch.runtime.loader import Loader
from prefixwatch.settings import DAY, Settings
from prefixwatch.store import schema
from prefixwatch.store.occurrences import breaks_in, latest_examples
from prefixwatch.store.queries import Filter, Queries, key_of
from prefixwatch_dashboard import selection
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views import finding, findings, overview, readiness, search

_MODELS = ("claude-fable-5-1", "claude-opus-5-5", "claude-sonnet-5-5", "claude-sonnet-5")
_SERIES = list(product(_MODELS, range(5), range(5)))
_RELEASES = 10
_COPIES = 3 * DAY // MINUTE
_LAST = (_COPIES - 1) * MINUTE
# Half of the breaks are in each integration's one lasting finding. The rest are in this many more for each release.
_VARIANTS = 200
_RANGES = {"1 hour": HOUR, "24 hours": DAY, "7 days": 7 * DAY, "30 days": 30 * DAY}


def _minutes(start: int) -> Iterator[Exchange]:
    """Each has 232 requests: a conversation in each of the 100 series, of which 8 break."""
    healthy, broken = (Workload(Shape(1, 2, 100, 1, 0), each, seed=each) for each in (False, True))
    for release, (number, (model, account, integration)) in product(range(_RELEASES), enumerate(_SERIES)):
        breaks = number % 6 == 0 and number < 48
        workload = broken if breaks else healthy
        name = workload.id("chat") if number % 2 == 0 else ""
        labels, messages = Labels(f"app-{integration}", f"account-{account}", f"1.{release}", name), workload.begin()
        for turn in range(3 if number >= 68 else 2):
            request, response = (msgspec.json.encode(each | {"model": model}) for each in workload.step(messages))
            started = start + release * _COPIES * MINUTE + turn
            yield Exchange(
                url="/v1/messages", request=request, status=200, response=response, labels=labels, started=started
            )


def _copy(connection: sqlite3.Connection, source: Table, only: str = "true", **changes: str) -> None:
    """Adds each row again for each later minute `i`, with these columns changed."""
    columns = ", ".join(changes.get(column.name, column.name) for column in source.columns)
    connection.execute(
        f"INSERT INTO {source.name} SELECT {columns} FROM copies CROSS JOIN {source.name} WHERE i > 0 AND {only}"
    )


def _random_id(prefix: str, size: int) -> str:
    return f"'{prefix}' || lower(hex(randomblob({size})))"


def _copy_requests(connection: sqlite3.Connection) -> None:
    indexes = connection.execute("SELECT name, sql FROM sqlite_master WHERE name GLOB 'requests_*'").fetchall()
    for name, _ in indexes:
        connection.execute(f"DROP INDEX {name}")
    ids = {"response_id": _random_id("msg_", 12), "request_id": _random_id("req_", 12), "trace_id": _random_id("", 16)}
    later = {"time": f"time + i * {MINUTE}", "conversation": "conversation + i", "name": "name || '-' || i"}
    (each,) = connection.execute(f"SELECT count(*) / {_RELEASES} FROM requests").fetchone()
    for release in range(_RELEASES):  # One at a time, so that the last rows are the latest.
        only = f"id > {release * each} AND id <= {(release + 1) * each}"
        _copy(connection, schema.requests, only, id="NULL", **ids, **later)
    for _, statement in indexes:
        connection.execute(statement)


def _copy_breaks(connection: sqlite3.Connection) -> None:
    """And makes the findings that the copies belong to."""
    connection.create_function("shifted", 2, lambda id, by: f"{int(id, 16) + by:016x}", deterministic=True)
    variant = _variant("release")
    connection.execute(
        f"INSERT OR IGNORE INTO patterns SELECT pattern + {variant}, "
        f"replace(value, printf('%016x', finding), printf('%016x', finding + {variant})), patterns.written "
        f"FROM copies, breaks JOIN patterns ON key = pattern WHERE i < {2 * _VARIANTS}"
    )
    _copy(
        connection,
        schema.breaks,
        id="id + i",
        time=f"time + i * {MINUTE}",
        finding=f"finding + {variant}",
        pattern=f"pattern + {variant}",
        detail="json_set(detail, '$[0]', shifted(detail ->> 0, i))",
    )
    connection.executescript(
        """
        CREATE TEMP TABLE seen AS
            SELECT finding, integration, release, count(*) AS breaks, min(time) AS first, max(time) AS last
            FROM breaks GROUP BY finding, release;
        INSERT OR REPLACE INTO findings
            SELECT seen.finding, seen.integration, cause, place, 0, min(first), max(last), example,
                kind, precedence, written
            FROM seen JOIN findings USING (integration) GROUP BY seen.finding;
        INSERT OR REPLACE INTO finding_locations
            SELECT finding, (SELECT location FROM finding_locations), sum(breaks), 0 FROM seen GROUP BY finding;
        INSERT OR REPLACE INTO turns SELECT integration, finding, release, 2, breaks, breaks, first, last, 0 FROM seen;
        """
    )


def _variant(release: str) -> str:
    """What is added to a finding's id in minute `i`."""
    return f"i % 2 * (1 + i / 2 % {_VARIANTS} + {_VARIANTS} * substr({release}, 3))"


def _copy_rollups(connection: sqlite3.Connection, start: int) -> None:
    """Only the last release keeps its minutes, as retention would have it."""
    pairs = (
        (schema.hourly, schema.minutely),
        (schema.hourly_entries, schema.minutely_entries),
        (schema.hourly_findings, schema.minutely_findings),
    )
    began = f"{start} + substr(release, 3) * {_COPIES * MINUTE}"
    for hours, minutes in pairs:
        keys = [column.name for column in hours.primary_key.columns][1:]
        counts = [column.name for column in hours.columns if column.info.get("merge") == "add"]
        labels = ", ".join(f"finding + {_variant('release')}" if key == "finding" else key for key in keys)
        grouped = ", ".join(str(number + 1) for number in range(len(keys) + 1))
        connection.execute(f"CREATE TEMP TABLE first AS SELECT * FROM {hours.name}")
        for rollup, length, only in ((hours, HOUR, "1"), (minutes, MINUTE, f"release = '1.{_RELEASES - 1}'")):
            connection.execute(f"DELETE FROM {rollup.name}")
            connection.execute(
                f"INSERT INTO {rollup.name} SELECT ({began} + i * {MINUTE}) / {length} * {length}, {labels}, "
                f"{', '.join(f'sum({name})' for name in counts)}, max(written) "
                f"FROM copies, first WHERE {only} GROUP BY {grouped}"
            )
        connection.execute("DROP TABLE first")
    connection.execute(
        f"UPDATE turns SET conversations = conversations * {_COPIES}, begun_in_release = begun_in_release * {_COPIES}, "
        f"last_seen = last_seen + {_LAST} WHERE finding = 0"
    )


def _set_examples(store: Path) -> None:
    queries = Queries.open(str(store))
    examples = latest_examples(queries.database, Filter(), queries.recurring_edits())
    rows = [(msgspec.json.encode(example).decode(), key_of(id)) for id, example in examples.items()]
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.executemany("UPDATE findings SET example = ? WHERE id = ?", rows)


def _build(store: Path) -> None:
    start = minute_of(time.time()) - _RELEASES * _COPIES * MINUTE
    Loader.into(Settings(store=str(store))).load(_minutes(start))
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -4000000; PRAGMA journal_mode = OFF")
        connection.execute("CREATE TEMP TABLE copies (i INTEGER PRIMARY KEY)")
        connection.executemany("INSERT INTO copies VALUES (?)", [(i,) for i in range(_COPIES)])
        _copy_requests(connection)
        _copy_breaks(connection)
        _copy_rollups(connection, start)
        connection.commit()
        connection.execute("PRAGMA journal_mode = WAL")
    _set_examples(store)


def _seconds(action: Callable[[], object]) -> float:
    """The median, after a first run that isn't counted."""
    runs = []
    for _ in range(1 + ROUNDS):
        started = time.perf_counter()
        action()
        runs.append(time.perf_counter() - started)
    return statistics.median(runs[1:])


def _actions(store: Path, since: str) -> dict[str, Callable[[], object]]:
    queries = Queries.open(str(store))
    (example,) = breaks_in(queries, Filter(), 1)
    worst = findings_in(queries, filter_of(since, None, {}))[0].id
    with closing(sqlite3.connect(store)) as connection:
        (trace,) = connection.execute("SELECT trace_id FROM requests ORDER BY id DESC LIMIT 1").fetchone()
        (name,) = connection.execute("SELECT max(name) FROM requests WHERE name IS NOT NULL").fetchone()

    def draw(page: Callable[[View], None], id: str = "") -> None:
        st.query_params.from_dict({"from": since, "id": id})
        where, _ = selection.from_url(queries)
        selection.draw(queries, where)
        page(View(queries, where))

    report = partial(timed, BIN / "prefixwatch", "report", "--store", store, "--since", since)
    return {
        "Overview": partial(draw, overview.draw),
        "Findings": partial(draw, findings.draw),
        "Finding": partial(draw, finding.draw, worst),
        "Readiness": partial(draw, readiness.draw),
        "Recently broken": partial(draw, search.draw),
        "Conversation, by its id": partial(draw, search.draw, example.conversation),
        "Conversation, by its name": partial(draw, search.draw, name),
        "Conversation, by a trace id": partial(draw, search.draw, trace),
        "`report`": report,
        "`report --json`": partial(report, "--json"),
        "`report --fail-over`, passing": partial(report, "--fail-over", "50%"),
        "`frames.rates()`": partial(frames.rates, store=store, since=since),
        "`frames.findings()`": partial(frames.findings, store=store, since=since),
        "`frames.readiness()`": partial(frames.readiness, store=store, since=since),
        "`frames.breaks()`": partial(frames.breaks, store=store, since=since),
    }


def _measure(store: Path) -> None:
    logging.disable(logging.WARNING)  # Streamlit warns of every call made without a browser.
    rows: dict[str, list[object]] = {}
    queries = Queries.open(str(store))
    for seconds in _RANGES.values():
        since = str(queries.latest(Filter()) - seconds)
        where = filter_of(since, None, {})
        total = Tally.total(queries.tallies(where).values())
        sizes = {"Requests": total.requests, "Breaks": total.breaks, "Findings": len(queries.finding_tallies(where))}
        for name, size in sizes.items():
            rows.setdefault(f"*{name} in the range*", []).append(size)
        for name, action in _actions(store, since).items():
            rows.setdefault(name, []).append(against(_seconds(action), at_most=1))
    table("Pages, report and frames: seconds", ["View", *_RANGES], [[name, *row] for name, row in rows.items()])


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = Path(os.environ.get("STORE", f"{folder}/store.db"))
        if not store.exists():
            _build(store)
        _measure(store)
