"""Checks uploaded files. They go to a private store that lasts as long as the browser's tab."""

import io
from functools import partial
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from prefixwatch.captures.files import reading_order
from prefixwatch.captures.reader import Source, load_captures
from prefixwatch.model.exchange import Labels
from prefixwatch.runtime.loader import Loader
from prefixwatch.store.queries import Queries
from prefixwatch.text import count_of, label, printable
from prefixwatch_dashboard import parts
from prefixwatch_dashboard.markup import heading, show, tag
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views.findings import finding_rows
from prefixwatch_dashboard.views.overview import summary_tiles

_FINDINGS_SHOWN = 20


class Upload(NamedTuple):
    name: str
    queries: Queries


def current() -> Upload | None:
    return st.session_state.get("upload")


def banner(upload: Upload) -> None:
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        show(
            tag(
                "div.banner.violet",
                "Showing the capture ",
                tag("strong", upload.name),
                ". Nothing was written to the store.",
            )
        )
        st.button("Back to the store", on_click=_forget)


def draw(view: View) -> None:
    heading(
        "Check a capture", "Exchanges or request bodies as JSON, a HAR file or a VCR cassette. Gzip works too.", level=1
    )
    key = f"files-{st.session_state.get('uploads', 0)}"
    st.file_uploader(
        "Captures", accept_multiple_files=True, key=key, label_visibility="collapsed", on_change=_load, args=(key,)
    )
    if messages := st.session_state.get("upload_messages"):
        show(*(tag("div.banner.amber", printable(message)) for message in messages))
    if current() is None:
        return
    report = view.report
    summary_tiles(report.totals)
    if report.findings:
        heading(count_of(len(report.findings), "finding"))
        finding_rows(view, report.findings[:_FINDINGS_SHOWN])
    else:
        heading(
            "No break", f"{report.totals.judged:,} of {count_of(report.totals.requests, 'request')} could be judged."
        )
    parts.notices(report.notices)


def _load(key: str) -> None:
    files = sorted(st.session_state[key] or (), key=lambda file: reading_order(file.name))
    st.session_state["upload"], st.session_state["upload_messages"] = None, []
    if not files:
        return
    loader = Loader.temporary()
    sources = [
        Source(label(f.name), partial(io.BytesIO, f.getvalue()), path=Path("/upload", label(f.name))) for f in files
    ]
    problems, notes = load_captures(loader, sources, Labels())
    messages = st.session_state["upload_messages"] = [problem.message for problem in problems] + notes
    if loader.read:
        name = label(files[0].name) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
        st.session_state["upload"] = Upload(name, Queries(loader.database))
    elif not problems:
        messages.append("There is no request to the Messages API here.")


def _forget() -> None:
    st.session_state.update(upload=None, upload_messages=[], uploads=st.session_state.get("uploads", 0) + 1)
    st.query_params.pop("id", None)
