"""`ignore` and `unignore`."""

import os
from typing import Annotated

from typer import Argument, Option

from prefixwatch.cli import options

FindingId = Annotated[str, Argument(metavar="FINDING", help="Its id, as `report` prints it.")]


def ignore(
    finding: FindingId,
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for whoever sees it next.")],
    until: Annotated[str | None, Option(metavar="WHEN", help="Until this time: 7d from now, or an ISO date.")] = None,
    store: options.Store = None,
) -> None:
    """Take a finding out of the ranking, readiness and the gate. It stays in the rates."""
    from prefixwatch.insights.times import parse_time
    from prefixwatch.insights.words import moment
    from prefixwatch.settings import Settings
    from prefixwatch.store import ignoring
    from prefixwatch.store.queries import Queries

    end = None if until is None else parse_time(until, ahead=True)
    author = os.environ.get("USER") or os.environ.get("USERNAME", "")
    ignoring.ignore(Queries.open(Settings.load({"store": store}).store), finding, reason, end, author)
    print(f"{finding} is ignored{f' until {moment(end)}' if end else ''}. To undo: prefixwatch unignore {finding}")


def unignore(finding: FindingId, store: options.Store = None) -> None:
    """Count an ignored finding again."""
    from prefixwatch.settings import Settings
    from prefixwatch.store import ignoring
    from prefixwatch.store.queries import Queries

    was_ignored = ignoring.unignore(Queries.open(Settings.load({"store": store}).store), finding)
    print(f"{finding} is no longer ignored." if was_ignored else f"{finding} wasn't ignored.")
