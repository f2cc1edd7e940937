"""Builds HTML in which text stays text. Nothing from traffic goes to a Streamlit call that reads Markdown."""

from collections.abc import Iterable
from html import escape

import streamlit as st


class Html(str):
    """Markup that this module made. Any other string is escaped."""

    __slots__ = ()


def join(children: Iterable[object]) -> Html:
    return Html("".join(child if isinstance(child, Html) else escape(str(child)) for child in children))


def separated(children: Iterable[object], separator: str = " · ") -> Html:
    """Empty children are left out."""
    return Html(escape(separator).join(join([child]) for child in children if child))


def tag(element: str, /, *children: object, **attributes: str | None) -> Html:
    """`element` may carry classes, as in `span.chip.red`. An attribute that is None is left out."""
    name, *classes = element.split(".")
    if classes:
        attributes["class"] = " ".join(f"pw-{each}" for each in classes)
    written = "".join(
        f' {key.replace("_", "-")}="{escape(value)}"' for key, value in attributes.items() if value is not None
    )
    return Html(f"<{name}{written}>{join(children)}</{name}>")


def show(*children: object) -> None:
    st.html(tag("div.root", *children))


def code(text: str, language: str, height: int | None = None) -> None:
    """With a button that copies it. Streamlit's own goes with its data export, which is switched off."""
    with st.container(gap=None):
        show(tag("button.copy", icon("content_copy"), tag("span", "Copy", aria_live="polite"), type="button"))
        st.code(text, language, height=height or "content")


def link(href: str, *children: object, style: str = "link", stay: bool = False, **attributes: str | None) -> Html:
    """With `stay`, the page keeps its scroll position."""
    return tag(f"a.{style}", *children, href=href, data_stay="" if stay else None, **attributes)


def icon(symbol: str) -> Html:
    return tag("span.icon", symbol, aria_hidden="true", translate="no")


def chip(text: str, tone: str = "grey", title: str | None = None) -> Html:
    return tag(f"span.chip.{tone}", text, title=title)


def muted(*children: object) -> Html:
    return tag("span.muted", *children)


def name(text: str) -> Html:
    """A name from traffic. A long one is cut short, and is whole in its tooltip."""
    return tag("span.name", text, title=text)


def banner(tone: str, *children: object) -> Html:
    return tag(f"div.banner.{tone}", *children)


def facts(pairs: Iterable[tuple[str, object]]) -> Html:
    """Pairs with no value are left out."""
    return tag("dl.facts", *(join((tag("dt", label), tag("dd", value))) for label, value in pairs if value))


def tiles(*items: tuple[str, str, str]) -> None:
    """Each is a label, a figure, and the counts behind it."""
    cells = (tag("div.tile", tag("div.muted", a), tag("div.figure", b), tag("div.muted", c)) for a, b, c in items)
    show(tag("div.tiles", *cells))


def heading(title: str, explanation: object = "", level: int = 2) -> None:
    show(tag(f"h{level}", title), tag("p.muted", explanation) if explanation else "")


def tabs(label: str, options: Iterable[tuple[object, str, bool]]) -> Html:
    """Each option is its text, its address, and whether it is the present one."""
    links = (
        link(href, text, style="tab", stay=True, aria_current="true" if is_present else None)
        for text, href, is_present in options
    )
    return tag("nav.tabs", *links, aria_label=label)


def pager(shown: str, previous: str | None, following: str | None, *, stay: bool) -> Html:
    """`previous` and `following` are addresses, or None at an end."""
    ends = (
        link(href, text, stay=stay) if href else tag("span.disabled", text)
        for text, href in (("Previous", previous), ("Next", following))
    )
    return tag("nav.pager", muted(shown), *ends, aria_label="Pages") if previous or following else Html()
