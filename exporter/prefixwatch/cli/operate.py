"""`doctor`, `probe` and `migrate`."""

from typing import Annotated

import typer

from prefixwatch.cli import options
from prefixwatch.cli.console import BAD_INPUT, FOUND, console


def doctor(store: options.Store = None) -> None:
    """Say whether the store, key, SDK, header and exporters work, and what to do if not. Exit 1 if one doesn't."""
    from rich.text import Text

    from prefixwatch.cli.doctor import examine
    from prefixwatch.text import printable

    output, failed = console(), False
    for result in examine(store):
        style = {"ok": "green", "note": "cyan", "FAIL": "bold red"}[result.state]
        output.print(
            Text.assemble((f"{result.state:5}", style), f"{result.part:9}", printable(result.words)), soft_wrap=True
        )
        failed |= result.state == "FAIL"
    raise typer.Exit(FOUND if failed else 0)


def probe(
    model: Annotated[str, typer.Option(metavar="NAME", help="The model, as your route names it.")],
    yes: options.Yes = False,
) -> None:
    """Ask the API, in three or four small requests, what your key and route do with a mismatch. Exit 2: can't tell."""
    from prefixwatch.cli.live.probe import run_probe

    raise typer.Exit(0 if run_probe(model, yes=yes) else BAD_INPUT)


def migrate(store: options.Store = None) -> None:
    """Create or upgrade the store's schema. On PostgreSQL nothing else does."""
    from prefixwatch.settings import Settings
    from prefixwatch.store.database import Database
    from prefixwatch.store.location import Location

    settings = Settings.load({"store": store})
    location = Location(settings.store)
    if location.path:
        location.key(settings.key)  # A new file gets its key first.
    before, after = Database.at(location).migrate()
    print(f"{location} is at schema {after}" + ("; nothing to do." if before == after else "."))
