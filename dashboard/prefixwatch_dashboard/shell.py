"""Everything around a page: access, the source of the traffic, navigation and filters."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import streamlit as st

from prefixwatch.errors import StoreError
from prefixwatch.store.database import Database
from prefixwatch.store.queries import Filter, NoStoreError, Queries
from prefixwatch_dashboard import selection
from prefixwatch_dashboard.access import BEHIND_PROXY_VARIABLE, REFUSAL, access_on
from prefixwatch_dashboard.markup import chip, show, tag
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views import attach, capture, conversation, finding, findings, overview, readiness


class _Page(NamedTuple):
    title: str
    draw: Callable[[View], None]
    icon: str = ""
    """A page with none isn't in the sidebar."""


_PAGES = {
    "overview": _Page("Overview", overview.draw, "monitoring"),
    "findings": _Page("Findings", findings.draw, "bug_report"),
    "finding": _Page("Finding", finding.draw),
    "conversation": _Page("Conversation", conversation.draw, "forum"),
    "readiness": _Page("Readiness", readiness.draw, "upgrade"),
    "capture": _Page("Check a capture", capture.draw, "upload_file"),
}


def main() -> None:
    pages = {
        name: st.Page(lambda: None, title=page.title, url_path=name, default=name == "overview")
        for name, page in _PAGES.items()
    }
    current = st.navigation(list(pages.values()), position="hidden").url_path or "overview"
    st.set_page_config(f"{_PAGES[current].title} · prefixwatch", "🔗", layout="wide")
    st.html(Path(__file__).with_name("style.css"))
    if not _is_admitted():
        return
    try:
        _draw(current, pages)
    except StoreError as error:
        show(tag("div.banner.red", str(error)))


def _draw(current: str, pages: dict[str, Any]) -> None:
    upload = capture.current()
    queries, problem = (upload.queries, None) if upload else _store()
    has_traffic = queries.span() is not None
    view = View(queries, Filter() if upload else selection.from_url(queries), pages)
    with st.sidebar:
        show(tag("div.brand", "prefixwatch"), chip("Simulated data", "amber") if queries.is_simulated else "")
        for name, page in _PAGES.items():
            if page.icon:
                view.link(name, page.title, f":material/{page.icon}:")
        if has_traffic and not upload:
            st.divider()
            selection.draw(queries, view.where)
    if upload:
        capture.banner(upload)
    if has_traffic or current == "capture":
        _PAGES[current].draw(view)
    elif problem:
        raise problem
    else:
        attach.draw(view)


def _store() -> tuple[Queries, StoreError | None]:
    """A store that is missing or broken leaves an empty one in view, so that a capture can still be checked."""
    try:
        return _opened(os.environ.get("PREFIXWATCH_STORE", "")), None
    except StoreError as error:
        return Queries(Database.temporary()), None if isinstance(error, NoStoreError) else error


@st.cache_resource(ttl=60, show_spinner=False)
def _opened(store: str) -> Queries:
    return Queries.open(store)


def _is_admitted() -> bool:
    access = access_on(st.get_option("server.address"), os.environ.get(BEHIND_PROXY_VARIABLE) == "1")
    if access == "refused":
        show(tag("div.banner.red", REFUSAL))
        return False
    if access == "login" and not st.user.get("is_logged_in"):
        show(tag("h1", "prefixwatch"))
        providers = [
            name for name, value in st.secrets["auth"].items() if hasattr(value, "keys") and "client_id" in value
        ]
        for provider in providers or [None]:
            st.button(
                f"Log in with {provider}" if provider else "Log in", type="primary", on_click=st.login, args=(provider,)
            )
        return False
    return True
