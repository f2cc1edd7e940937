"""`run`."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Option

from prefixwatch.cli import options
from prefixwatch.cli.console import complain, require_extra
from prefixwatch.errors import PrefixwatchError

if TYPE_CHECKING:
    from prefixwatch.settings import Settings
    from prefixwatch.taps.run.command import Command

_STARTUP_FOLDER = Path(__file__).parent.parent / "taps" / "startup"


def run(
    words: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    proxy: Annotated[
        bool,
        Option("--proxy", help="Observe any language, through a private proxy. Without it, only Python is observed."),
    ] = False,
    store: options.Store = None,
    integration: options.IntegrationLabel = None,
    account: options.AccountLabel = None,
    release: options.ReleaseLabel = None,
    metrics_port: Annotated[int | None, Option(help="Serve /metrics on this port.")] = None,
) -> None:
    """Observe a program and its child processes, with no change to its code."""
    from prefixwatch.settings import Settings
    from prefixwatch.store.location import Location
    from prefixwatch.taps.run.command import Command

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
    command = Command.find(words)
    if proxy:
        _run_proxied(command, settings)
    variables = {f"PREFIXWATCH_{name.upper()}": str(value) for name, value in given.items() if value is not None}
    _run_instrumented(command.with_variables(variables))


def _run_proxied(command: "Command", settings: "Settings") -> NoReturn:
    require_extra("proxy", "aiohttp")
    from prefixwatch.cli.run_summary import Summary
    from prefixwatch.logs import log
    from prefixwatch.taps.run.proxied import run_with_proxy

    summary = Summary()
    log.addHandler(summary)
    code, traffic = run_with_proxy(command, settings)
    with suppress(OSError):  # A closed terminal or pipe must not change the exit code.
        summary.print(traffic)
    if sys.platform == "win32":
        sys.exit(code)
    from prefixwatch.taps.run.supervisor import exit_like

    exit_like(code)


def _run_instrumented(command: "Command") -> NoReturn:
    from prefixwatch.taps.run.notes import VARIABLE
    from prefixwatch.taps.run.python_flags import skipping_flag
    from prefixwatch.taps.run.watcher import Notes, watch_this_process

    if flag := skipping_flag(command.program, command.words):
        raise PrefixwatchError(
            f"Python's {flag} skips the start-up hook. Use `prefixwatch run --proxy`, or call prefixwatch.instrument()."
        )
    paths = (str(_STARTUP_FOLDER), os.environ.get("PYTHONPATH"))
    command = command.with_variables({"PYTHONPATH": os.pathsep.join(filter(None, paths))})
    notes = None
    try:
        notes = Notes(command.words)
        command = command.with_variables({VARIABLE: str(notes.path)})
    except OSError:
        complain("with no temporary folder to write to (TMPDIR), `run` can't tell you if it observes nothing.")
    try:
        if sys.platform == "win32":
            code = command.start_on_console().wait()
            if notes:
                notes.report()
            sys.exit(code)
        if notes:
            watch_this_process(notes)
        command.replace_this_process()
    finally:
        if notes:
            notes.remove()
