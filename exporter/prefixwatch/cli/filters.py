"""The options that choose traffic: a range, and one for each dimension."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from prefixwatch.model.dimensions import DIMENSIONS

_OPTIONS = {
    "since": Annotated[str | None, Option(metavar="WHEN", help="From this time: 10m, 24h, 7d or ISO 8601, in UTC.")],
    "until": Annotated[str | None, Option(metavar="WHEN", help="Up to this time.")],
    **{
        name: Annotated[list[str] | None, Option(metavar="NAME", help=f"Only this {name}. May be repeated.")]
        for name in DIMENSIONS
    },
}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Adds these options to a command, and hands it their `Filter` as `where`."""

    @wraps(command)
    def run(since: str | None, until: str | None, **arguments: Any) -> None:
        from prefixwatch.insights.times import filter_of

        labels = {name: arguments.pop(name) for name in DIMENSIONS}
        command(where=filter_of(since, until, labels), **arguments)

    parameters = [each for each in inspect.signature(command).parameters.values() if each.name != "where"]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
