"""Everything around a page: access, the source of the traffic, navigation and filters."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from prefixwatch.errors import StoreError
from prefixwatch.store.database import Database
from prefixwatch.store.queries import Filter, NoStoreError, Queries
from prefixwatch_dashboard import login, selection, url
from prefixwatch_dashboard.markup import banner, chip, icon, link, show, tag
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views import attach, capture, finding, findings, overview, readiness, runbook, search

_FOLDER = Path(__file__).parent
_SIDEBAR_PIXELS = 228


class _Page(NamedTuple):
    title: str
    draw: Callable[[View], None]
    icon: str = ""
    """A page with none isn't in the sidebar."""
    reads_store: bool = True


_PAGES = {
    "": _Page("Overview", overview.draw, "monitoring"),
    "findings": _Page("Findings", findings.draw, "bug_report"),
    "finding": _Page("Finding", finding.draw),
    "conversation": _Page("Conversation", search.draw, "forum"),
    "readiness": _Page("Readiness", readiness.draw, "upgrade"),
    "capture": _Page("Check a capture", capture.draw, "upload_file", reads_store=False),
    "runbook": _Page("Runbook", runbook.draw, reads_store=False),
}


def main() -> None:
    pages = [
        st.Page(lambda: None, title=page.title, url_path=path or "overview", default=not path)
        for path, page in _PAGES.items()
    ]
    path = st.navigation(pages, position="hidden").url_path
    st.set_page_config(f"{_PAGES[path].title} · prefixwatch", "🔗", "wide", _SIDEBAR_PIXELS)
    st.html(_FOLDER / "style.css")
    if login.is_admitted():
        # Set before the store is read, so that a page which failed tries again.
        is_live = _PAGES[path].reads_store and not capture.current()
        st.set_page_config(run_every=selection.refresh_seconds() if is_live else None)
        try:
            _draw(path)
        except StoreError as error:
            show(banner("red", str(error)))
    # The time makes it a new element, so that the browser runs it again.
    script = (_FOLDER / "navigation.js").read_text("utf-8")
    st.html(f"<script>{script}// {time.time()}</script>", unsafe_allow_javascript=True)


def _draw(path: str) -> None:
    page, upload, store = _PAGES[path], capture.current(), os.environ.get("PREFIXWATCH_STORE", "")
    queries, problem = (upload.queries, None) if upload else _store(store)
    has_traffic = queries.span() is not None
    where, complaint = (Filter(), "") if upload else selection.from_url(queries)
    view = upload.view() if upload else View(queries, where)
    with st.sidebar:
        _navigation(path, queries.is_simulated)
        if has_traffic and page.reads_store and not upload:
            selection.draw(queries, where)
        login.account()
    if path != "finding":
        finding.forget_example()
    if upload:
        capture.notice(upload)
    if complaint:
        show(banner("amber", complaint))
    if has_traffic or not page.reads_store:
        page.draw(view)
    elif problem:
        raise problem
    else:
        attach.draw(store)


def _navigation(current: str, is_simulated: bool) -> None:
    current = "findings" if current == "finding" else current
    links = (
        link(url.to(path), icon(page.icon), page.title, style="item", aria_current="page" if path == current else None)
        for path, page in _PAGES.items()
        if page.icon
    )
    simulated = chip("Simulated data", "amber") if is_simulated else ""
    show(tag("div.brand", "prefixwatch"), simulated, tag("nav.menu", *links))


def _store(store: str) -> tuple[Queries, StoreError | None]:
    """A store that is missing or broken leaves an empty one in view, so that a capture can still be checked."""
    try:
        return _opened(store), None
    except StoreError as error:
        return Queries(Database.temporary()), None if isinstance(error, NoStoreError) else error


@st.cache_resource(ttl=60, show_spinner=False)
def _opened(store: str) -> Queries:
    return Queries.open(store)
