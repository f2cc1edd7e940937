"""Builds HTML in which text stays text. Nothing from traffic goes to a Streamlit call that reads Markdown."""

from collections.abc import Iterable
from html import escape

import streamlit as st


class Html(str):
    """Markup that this module made. Any other string is escaped."""

    __slots__ = ()


def join(children: Iterable[object]) -> Html:
    return Html("".join(child if isinstance(child, Html) else escape(str(child)) for child in children))


def tag(name: str, *children: object, **attributes: str) -> Html:
    """`name` may carry classes, as in `span.chip.red`."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(f"pw-{each}" for each in classes)
    written = "".join(f' {key.replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>{join(children)}</{name}>")


def show(*children: object) -> None:
    st.html(tag("div.root", *children))


def chip(text: str, tone: str = "grey") -> Html:
    return tag(f"span.chip.{tone}", text)


def muted(*children: object) -> Html:
    return tag("span.muted", *children)


def facts(pairs: Iterable[tuple[str, object]]) -> Html:
    """Pairs with no value are left out."""
    return tag("dl.facts", *(join((tag("dt", name), tag("dd", value))) for name, value in pairs if value))


def tiles(*items: tuple[str, str, str]) -> None:
    """Each is a label, a figure, and the counts behind it."""
    cells = (tag("div.tile", tag("div.muted", a), tag("div.figure", b), tag("div.muted", c)) for a, b, c in items)
    show(tag("div.tiles", *cells))


def heading(title: str, explanation: str = "", level: int = 2) -> None:
    show(tag(f"h{level}", title), tag("p.muted", explanation) if explanation else "")
