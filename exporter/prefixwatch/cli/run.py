"""`run`."""

import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Option

from prefixwatch.cli import options
from prefixwatch.cli.console import complain, require_extra
from prefixwatch.text import count_of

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
    record: options.Record = None,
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
        "record": record,
    }
    settings = Settings.load(given)
    if settings.store and (path := Location(settings.store).path):
        given["store"] = str(path)  # The program may change its folder.
    command = Command.find(words)
    if settings.record:
        from prefixwatch.cli.recorded import prepare_recording

        prepare_recording(Path(settings.record))
        given["record"] = str(Path(settings.record).absolute())
    if proxy:
        _end(_run_proxied(command, settings), settings, is_proxied=True)
    variables = {f"PREFIXWATCH_{name.upper()}": str(value) for name, value in given.items() if value is not None}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_STARTUP_FOLDER), os.environ.get("PYTHONPATH"))))
    command = command.with_variables(variables)
    if not settings.record and sys.platform != "win32":
        command.replace_this_process()
    from prefixwatch.taps.run.waiting import start

    _end(start(command)(), settings, is_proxied=False)


def _run_proxied(command: "Command", settings: "Settings") -> int:
    require_extra("proxy", "aiohttp")
    from prefixwatch.logs import log
    from prefixwatch.taps.run.proxied import run_with_proxy

    held: dict[tuple[str, str], str] = {}

    def hold(record: logging.LogRecord) -> bool:
        """Keep one line of each sort for each finding until the end, since it would garble the command's display."""
        held.setdefault((getattr(record, "prefixwatch_finding", ""), record.msg), record.getMessage())
        return False

    logging.basicConfig(format="prefixwatch: %(message)s")
    if os.isatty(2):
        log.addFilter(hold)
    code, traffic = run_with_proxy(command, settings)
    with suppress(OSError):  # A closed terminal or pipe must not change the exit code.
        for line in held.values():
            complain(line)
        if not traffic.observed:
            complain(f"nothing was observed. {traffic.why_nothing()}")
        elif not settings.record:
            complain(f"{count_of(traffic.observed, 'request')} observed. See `prefixwatch report`.")
    return code


def _end(code: int, settings: "Settings", *, is_proxied: bool) -> NoReturn:
    """Exit as the command did, whatever becomes of the diagnosis."""
    from prefixwatch.logs import guarded
    from prefixwatch.taps.run.waiting import exit_like, take_signals_back

    if settings.record:
        from prefixwatch.cli.recorded import print_diagnosis

        with guarded(), suppress(OSError, KeyboardInterrupt, SystemExit):  # rich exits at a closed pipe.
            take_signals_back()
            print_diagnosis(Path(settings.record), is_proxied=is_proxied)
    exit_like(code)
