"""Which traffic a question is about."""

from math import inf
from typing import TYPE_CHECKING

from msgspec import Struct, defstruct
from sqlalchemy import ColumnElement, FromClause

from prefixwatch.model.dimensions import DIMENSIONS
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.text import label


class _Range(Struct, frozen=True, kw_only=True):
    since: float | None = None
    until: float | None = None

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """The dimensions that are restricted, with the values that each allows."""
        return {name: values for name in DIMENSIONS if (values := getattr(self, name))}

    def includes(self, found: Occurrence) -> bool:
        has_labels = all(getattr(found, name) in map(label, values) for name, values in self.labels.items())
        return has_labels and (self.since or 0) <= found.time < (self.until or inf)


# A range of time, and a tuple of allowed values for each dimension. An empty tuple allows any value.
if TYPE_CHECKING:

    class Filter(_Range, frozen=True):
        def __init__(self, *, since: float | None = None, until: float | None = None, **labels: tuple[str, ...]): ...

else:
    _fields = [(name, tuple[str, ...], ()) for name in DIMENSIONS]
    Filter = defstruct("Filter", _fields, bases=(_Range,), module=__name__, kw_only=True)


def label_conditions(table: FromClause, where: Filter) -> list[ColumnElement[bool]]:
    return [table.c[name].in_([label(value) for value in values]) for name, values in where.labels.items()]
