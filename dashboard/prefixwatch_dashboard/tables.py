"""Tables, each with a CSV download."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import streamlit as st

from prefixwatch.insights.words import percent
from prefixwatch.model.tally import ratio
from prefixwatch_dashboard.markup import Html, join, muted, show, tag

ROWS_SHOWN = 50

# With the full-width forms, which some spreadsheets also take for a formula.
_FORMULA_STARTS = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


class Share(NamedTuple):
    """A rate with its counts. In CSV it is three columns."""

    part: int
    whole: int


class Styled(NamedTuple):
    text: str
    html: Html


Cell = str | int | float | None | Share | Styled


def as_csv(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> bytes:
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(
        name
        for heading, cell in zip(headings, rows[0] if rows else headings, strict=True)
        for name in ((heading, f"{heading}: count", f"{heading}: out of") if isinstance(cell, Share) else (heading,))
    )
    writer.writerows([value for cell in row for value in _csv_values(cell)] for row in rows)
    return output.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.


def download(name: str, headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    st.download_button(
        "Download CSV",
        lambda: as_csv(headings, rows),
        f"prefixwatch-{name}.csv",
        "text/csv",
        key=f"download-{name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def table(
    name: str, headings: Sequence[str], rows: Sequence[Sequence[Cell]], empty: str = "None in this range."
) -> None:
    if not rows:
        show(muted(empty))
        return
    kinds = [".number" if isinstance(cell, int | float | Share) else "" for cell in rows[0]]
    head = tag("tr", *(tag(f"th{kind}", heading, scope="col") for kind, heading in zip(kinds, headings, strict=True)))
    body = (
        tag("tr", *(tag(f"td{k}", _shown(c)) for k, c in zip(kinds, row, strict=True))) for row in rows[:ROWS_SHOWN]
    )
    more = muted(f"{len(rows) - ROWS_SHOWN:,} more rows are in the CSV.") if len(rows) > ROWS_SHOWN else ""
    show(tag("div.scroll", tag("table.table", tag("thead", head), tag("tbody", *body))), more)
    download(name, headings, rows)


def _shown(cell: Cell) -> object:
    if isinstance(cell, Share):
        return join((percent(ratio(*cell)), " ", muted(f"{cell.part:,} of {cell.whole:,}") if cell.whole else ""))
    if isinstance(cell, Styled):
        return cell.html
    return f"{cell:,}" if isinstance(cell, int | float) else cell or ""


def _csv_values(cell: Cell) -> Iterable[object]:
    if isinstance(cell, Share):
        return ratio(*cell), *cell
    value = cell.text if isinstance(cell, Styled) else cell
    return [f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value]
