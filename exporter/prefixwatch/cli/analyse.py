"""`check`, `import` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from prefixwatch.cli import options
from prefixwatch.cli.console import BAD_INPUT, FOUND, complain, console, print_json
from prefixwatch.cli.loading import load_files
from prefixwatch.errors import PrefixwatchError, SettingsError
from prefixwatch.text import count_of

if TYPE_CHECKING:
    from prefixwatch.store.queries import Filter

Captures = Annotated[list[Path], Argument(metavar="FILE...", help="Files or folders, or - for standard input.")]


def check(
    files: Captures,
    as_json: options.AsJson = False,
    since: options.Since = None,
    until: options.Until = None,
    model: options.Only = None,
    account: options.Only = None,
    integration: options.Only = None,
) -> None:
    """Diagnose captures. Exit 0: no break; 1: a break; 2: bad input."""
    from prefixwatch.insights.report import build_report
    from prefixwatch.model.exchange import Labels
    from prefixwatch.runtime.loader import Loader
    from prefixwatch.store.queries import Queries

    where = _filter(since, until, model, account, integration)
    loader = Loader.temporary(keep_text=not as_json)
    problems = load_files(loader, files, Labels())
    queries = Queries(loader.database)
    result = build_report(queries, where, break_limit=None)
    if not (result.totals.requests or result.breaks):
        complain(f"The filters leave none of the {count_of(loader.read, 'request')} that were read.")
    if as_json:
        print_json(result.as_json())
    else:
        from prefixwatch.insights.diagnostics import print_check

        print_check(console(), result, queries)
    # A break is certain even if the file's end is missing. That there is none isn't.
    if any(not (problem.is_cut and result.breaks) for problem in problems):
        raise typer.Exit(BAD_INPUT)
    raise typer.Exit(FOUND if result.breaks else 0)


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
    since: options.Since = None,
    until: options.Until = None,
    model: options.Only = None,
    account: options.Only = None,
    integration: options.Only = None,
    release: options.Only = None,
    breaks: Annotated[int, Option(min=0, help="How many of the latest breaks the JSON lists.")] = 1000,
    fail_over: Annotated[
        str | None, Option(metavar="RATE", help="Exit 1 if more of the conversations broke than this: 0.02 or 2%.")
    ] = None,
) -> None:
    """Rates, findings and breaks from the store."""
    from prefixwatch.insights.report import build_report
    from prefixwatch.settings import Settings
    from prefixwatch.store.database import Database
    from prefixwatch.store.queries import NoStoreError, Queries

    limit = None if fail_over is None else _rate(fail_over)
    where = _filter(since, until, model, account, integration, release)
    try:
        queries = Queries.open(Settings.load({"store": store}).store)
    except NoStoreError as error:
        complain(error)
        queries = Queries(Database.temporary())
    result = build_report(queries, where, breaks if as_json else 0)
    if as_json:
        print_json(result.as_json())
    else:
        from prefixwatch.cli.summary import print_report

        print_report(console(), result, queries, where)
    if limit is not None:
        totals = result.totals
        if not totals.judged_conversations and not totals.broken_conversations:
            raise PrefixwatchError("No conversation in this selection could be judged, so --fail-over can't pass it.")
        if (totals.broken_share or 0) > limit:
            complain(
                f"{totals.broken_conversations:,} of {totals.conversations:,} conversations broke, over {fail_over}."
            )
            raise typer.Exit(FOUND)


def _rate(text: str) -> float:
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise SettingsError(f"--fail-over takes a share from 0 to 1, or a percentage such as 2%, and not {text!r}.")
    return rate


def _filter(since: str | None, until: str | None, *labels: list[str] | None) -> "Filter":
    from prefixwatch.insights.times import parse_time
    from prefixwatch.model.dimensions import Series
    from prefixwatch.store.queries import Filter

    only = {name: tuple(values or ()) for name, values in zip(Series._fields, labels, strict=False)}
    where = Filter(since=parse_time(since) if since else None, until=parse_time(until) if until else None, **only)
    if where.since and where.until and where.since > where.until:
        raise SettingsError("--since is later than --until.")
    return where
