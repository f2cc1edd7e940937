"""Tables. Each is drawn from a DataFrame, and its CSV is that same DataFrame."""

import csv
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd
import streamlit as st

from prefixwatch.insights.words import percent
from prefixwatch_dashboard.markup import Html, join, muted, name, show, tag

ROWS_SHOWN = 50
_ROWS_MADE_AHEAD = 250

# With the full-width forms, which some spreadsheets also take for a formula.
_FORMULA_STARTS = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


class Column(NamedTuple):
    heading: str
    cell: Callable[[Any], object]
    """Given a row."""
    is_number: bool = False


def names(heading: str, field: str) -> Column:
    return Column(heading, lambda row: name(getattr(row, field)) or "")


def counts(heading: str, field: str) -> Column:
    return Column(heading, lambda row: f"{getattr(row, field):,}", is_number=True)


def shares(heading: str, field: str, part_and_whole: Callable[[Any], tuple[int, int]]) -> Column:
    """A rate, over the counts behind it."""

    def cell(row: Any) -> Html:
        share, (part, whole) = getattr(row, field), part_and_whole(row)
        if not whole:
            return muted(percent(None))
        return join(("too few" if pd.isna(share) else percent(share), " ", muted(f"{part:,} of {whole:,}")))

    return Column(heading, cell, is_number=True)


def table_of(columns: Sequence[Column], rows: Iterable[Any]) -> Html:
    styles = [".number" if column.is_number else "" for column in columns]
    head = (tag(f"th{style}", column.heading, scope="col") for style, column in zip(styles, columns, strict=True))
    body = (
        tag("tr", *(tag(f"td{style}", column.cell(row)) for style, column in zip(styles, columns, strict=True)))
        for row in rows
    )
    return tag("div.scroll", tag("table.table", tag("thead", tag("tr", *head)), tag("tbody", *body)))


def table(title: str, frame: pd.DataFrame, columns: Sequence[Column]) -> None:
    """`title` names the CSV file."""
    if frame.empty:
        show(muted("None in this range."))
        return
    more = len(frame) - ROWS_SHOWN
    show(
        table_of(columns, frame.head(ROWS_SHOWN).itertuples()),
        muted(f"{more:,} more rows are in the CSV.") if more > 0 else "",
    )
    download(title, len(frame), lambda: frame)


def download(title: str, rows: int, frame: Callable[[], pd.DataFrame]) -> None:
    """Only a long file is made on demand: Streamlit forgets such a one at each refresh, so a click just then fails."""
    st.download_button(
        "Download CSV",
        as_csv(frame()) if rows <= _ROWS_MADE_AHEAD else lambda: as_csv(frame()),
        f"prefixwatch-{title}.csv",
        "text/csv",
        key=f"download-{title}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def as_csv(frame: pd.DataFrame) -> bytes:
    texts = frame.select_dtypes(exclude=["number", "bool", "datetimetz"])
    cells = frame.assign(**{str(column): texts[column].map(_csv_cell) for column in texts})
    # Excel needs the byte order mark to read UTF-8.
    return cells.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n").encode("utf-8-sig")


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "; ".join(map(str, value))
    elif isinstance(value, dict):
        value = "; ".join(f"{key}: {each}" for key, each in value.items())
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
