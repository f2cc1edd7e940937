"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

import atexit
import gc
from typing import Annotated

import typer

from prefixwatch.cli import analyse, bundle, ignoring, operate, run, serve
from prefixwatch.cli.console import reporting_errors
from prefixwatch.cli.filters import with_filters

app = typer.Typer(
    help="Names the edit that invalidated Claude's thinking blocks, and its fix.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's locals would print the conversation and the key.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command()(reporting_errors(serve.demo))
app.command()(reporting_errors(serve.dashboard))
app.command()(reporting_errors(with_filters(analyse.check)))
app.command("import")(reporting_errors(analyse.import_))
app.command()(reporting_errors(with_filters(analyse.report)))
app.command()(reporting_errors(ignoring.ignore))
app.command()(reporting_errors(ignoring.unignore))
app.command(context_settings={"allow_interspersed_args": False})(reporting_errors(run.run))
app.command()(reporting_errors(serve.proxy))
app.command()(reporting_errors(serve.mock))
app.command()(reporting_errors(operate.doctor))
app.command()(reporting_errors(operate.probe))
app.command()(reporting_errors(operate.migrate))
app.command()(reporting_errors(bundle.grafana))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"prefixwatch {version('prefixwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    # Python's last collection, as it shuts down, would be a fifth of a short command's time. This skips it.
    atexit.register(gc.freeze)
