"""`run`, `doctor` and `migrate`."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from prefixwatch.cli import options
from prefixwatch.cli.console import FOUND, console
from prefixwatch.errors import PrefixwatchError

_PACKAGE = Path(__file__).parent.parent


def run(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="A Python program, or one that starts some.")],
    store: options.Store = None,
    integration: options.IntegrationLabel = None,
    account: options.AccountLabel = None,
    release: options.ReleaseLabel = None,
    metrics_port: Annotated[int | None, Option(help="Serve /metrics on this port.")] = None,
) -> None:
    """Run a Python program instrumented, child processes included, with no change to its code."""
    from prefixwatch.settings import Settings
    from prefixwatch.store.location import Location

    given = {
        "store": store,
        "integration": integration,
        "account": account,
        "release": release,
        "metrics_port": metrics_port,
    }
    settings = Settings.load(given)
    if settings.store and (path := Location(settings.store).path):
        given["store"] = str(path)  # The program may change its folder.
    environment = os.environ | {f"PREFIXWATCH_{name.upper()}": str(v) for name, v in given.items() if v is not None}
    paths = (str(_PACKAGE / "taps" / "startup"), os.environ.get("PYTHONPATH"))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    program = shutil.which(command[0])
    if program is None:
        raise PrefixwatchError(f"{command[0]}: no such program. A script needs its interpreter: run -- python app.py")
    if Path(program).name.startswith("python") and command[1:2] in (["-I"], ["-E"], ["-S"]):
        raise PrefixwatchError(f"Python's {command[1]} skips the start-up hook. Call prefixwatch.instrument() instead.")
    sys.stdout.flush()
    try:
        os.execve(program, command, environment)  # Signals and the exit code are then the program's own.
    except OSError as error:
        raise PrefixwatchError(f"{command[0]}: {error.strerror}.") from None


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
