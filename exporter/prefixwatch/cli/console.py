"""Output, errors and exit codes."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, ParamSpec

import typer

from prefixwatch.errors import PrefixwatchError
from prefixwatch.text import printable

if TYPE_CHECKING:
    from rich.console import Console

P = ParamSpec("P")

FOUND = 1
BAD_INPUT = 2


def complain(message: object) -> None:
    print(f"prefixwatch: {printable(str(message))}", file=sys.stderr)


def console() -> "Console":
    """Markup is off, since text from traffic is never an instruction."""
    from rich.console import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    return Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120)


def print_json(document: bytes) -> None:
    sys.stdout.buffer.write(document + b"\n")
    sys.stdout.flush()


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise PrefixwatchError(f"This command needs the `{extra}` extra. In a checkout: pip install '.[{extra}]'")


def reporting_errors(command: Callable[P, None]) -> Callable[P, None]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            if recipes := os.environ.get("PREFIXWATCH_RECIPES", "").strip():
                from prefixwatch.recipes.frameworks import use_recipes

                use_recipes(recipes)
            if aliases := os.environ.get("PREFIXWATCH_MODEL_ALIASES"):
                from prefixwatch.wire.models import use_aliases

                use_aliases(aliases)
            command(*args, **kwargs)
        except PrefixwatchError as error:
            complain(error)
            raise typer.Exit(BAD_INPUT) from None

    return run
