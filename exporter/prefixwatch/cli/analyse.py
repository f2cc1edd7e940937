"""`check`, `import` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from prefixwatch.cli import options
from prefixwatch.cli.console import BAD_INPUT, FOUND, complain, console, print_json
from prefixwatch.cli.gate import FailOver, MinCacheHits, announce, announce_cache_hits, rate_of, worst
from prefixwatch.cli.loading import load_files
from prefixwatch.errors import PrefixwatchError, SettingsError
from prefixwatch.text import count_of

if TYPE_CHECKING:
    from prefixwatch.store.queries import Filter, Queries

Captures = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="Captures, logs, spans or cassettes: files or folders, or - for standard input."),
]
Order = Literal["harm", "money", "reasoning"]
Sort = Annotated[Order, Option(help="The order of the findings.")]


def check(
    files: Captures,
    as_json: options.AsJson = False,
    sort: Sort = "harm",
    fail_over: FailOver = None,
    min_cache_hits: MinCacheHits = None,
    verify: Annotated[
        bool, Option("--verify", help="Ask the API's free count_tokens too, and list where it and we differ.")
    ] = False,
    yes: options.Yes = False,
    *,
    where: "Filter",
) -> None:
    """Diagnose captures. Exit 0: no break; 1: a break or corrupted thinking; 2: bad input."""
    from prefixwatch.insights.report import build_report
    from prefixwatch.model.exchange import Labels
    from prefixwatch.runtime.loader import Loader
    from prefixwatch.store.queries import Queries

    limit, least_hits = rate_of(fail_over, "--fail-over"), rate_of(min_cache_hits, "--min-cache-hits")
    loader = Loader.temporary(keep_text=not as_json)
    verification = None
    if verify:
        from prefixwatch.cli.live.verify import Verification

        if as_json:
            raise SettingsError("Give --json or --verify, and not both.")
        verification = Verification(loader, where)
    problems = load_files(loader, files, Labels())
    queries = Queries(loader.database)
    result = build_report(queries, where, None, sort, fail_over=limit)
    if not (result.totals.requests or result.findings) and (where.labels or where.since or where.until):
        read = count_of(loader.read, "request")
        raise SettingsError(f"The filters leave none of the {read} that were read. {_what_is_there(queries, where)}")
    if as_json:
        print_json(result.as_json())
    else:
        from prefixwatch.cli.check_summary import print_check

        print_check(console(), result, queries, where, is_complete=not problems)
    kinds, code = {finding.kind for finding in result.findings}, announce(result)
    has_failed = "corrupted" in kinds or (code == FOUND if result.gate else "edit" in kinds)
    code = worst(code, announce_cache_hits(result.totals, least_hits), verification.run(yes=yes) if verification else 0)
    # A break is certain even if the file's end is missing. That there is none isn't.
    if any(not (problem.is_cut and has_failed) for problem in problems):
        raise typer.Exit(BAD_INPUT)
    raise typer.Exit(FOUND if has_failed else code)


def import_(
    files: Captures,
    store: options.Store = None,
    integration: options.IntegrationLabel = None,
    account: options.AccountLabel = None,
    release: options.ReleaseLabel = None,
) -> None:
    """Load captures into the store. A second load changes nothing."""
    from prefixwatch.runtime.loader import Loader
    from prefixwatch.settings import Settings

    settings = Settings.load({"store": store, "integration": integration, "account": account, "release": release})
    loader = Loader.into(settings)
    problems = load_files(loader, files, settings.labels)
    repeats = f"; {loader.read - loader.added:,} were there already" if loader.read > loader.added else ""
    print(f"Imported {count_of(loader.added, 'request')} into {loader.database.name}{repeats}.")
    raise typer.Exit(BAD_INPUT if problems else 0)


def report(
    store: options.Store = None,
    as_json: options.AsJson = False,
    markdown: Annotated[bool, Option("--markdown", help="Print the findings as Markdown, for a ticket.")] = False,
    finding: Annotated[str | None, Option(metavar="ID", help="Only this finding.")] = None,
    sort: Sort = "harm",
    breaks: Annotated[int, Option(min=0, help="How many of the latest breaks the JSON lists.")] = 1000,
    fail_over: FailOver = None,
    min_cache_hits: MinCacheHits = None,
    *,
    where: "Filter",
) -> None:
    """Rates, findings and breaks from the store."""
    from prefixwatch.insights.report import build_report

    if as_json and markdown:
        raise SettingsError("Give --json or --markdown, and not both.")
    if finding is not None and (fail_over, min_cache_hits) != (None, None):
        raise SettingsError(
            "--fail-over and --min-cache-hits judge all the traffic, so they can't be given with --finding."
        )
    limit, least_hits = rate_of(fail_over, "--fail-over"), rate_of(min_cache_hits, "--min-cache-hits")
    queries = _open(store)
    if finding is not None:
        queries.require_finding(finding)
    result = build_report(queries, where, breaks if as_json else 0, sort, finding, limit)
    if finding is not None and not result.findings:
        raise PrefixwatchError(f"The finding {finding} didn't occur in the traffic that these filters leave.")
    if as_json:
        print_json(result.as_json())
    else:
        from prefixwatch.cli import summary

        if markdown:
            summary.print_markdown(console(), result, queries, where)
        elif finding:
            summary.print_findings(console(), result.findings, queries, where)
        elif result.totals.requests or result.findings:
            summary.print_report(console(), result, queries, where)
        else:
            console().print(f"No traffic here. {_what_is_there(queries, where)}", soft_wrap=True)
    raise typer.Exit(worst(announce(result), announce_cache_hits(result.totals, least_hits)))


def _open(store: str | None) -> "Queries":
    from prefixwatch.settings import Settings
    from prefixwatch.store.database import Database
    from prefixwatch.store.queries import NoStoreError, Queries

    try:
        return Queries.open(Settings.load({"store": store}).store)
    except NoStoreError as error:
        complain(error)
        return Queries(Database.temporary())


def _what_is_there(queries: "Queries", where: "Filter") -> str:
    """For filters that leave nothing."""
    from prefixwatch.insights.words import time_range
    from prefixwatch.store.queries import Filter

    span = queries.span()
    if span is None:
        return "Attach with prefixwatch.instrument(), `prefixwatch run` or `prefixwatch proxy`."
    series = queries.series(Filter())
    for name, wanted in where.labels.items():
        seen = sorted({getattr(each, name) for each in series})
        if set(wanted).isdisjoint(seen):
            listed = ", ".join(value or "(none)" for value in seen[:10]) + (", and more" if seen[10:] else "")
            return f"--{name} matches none of these: {listed}."
    return f"The traffic runs {time_range(*span)}."
