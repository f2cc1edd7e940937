"""Checks uploaded files. They go to a private store that lasts as long as the browser's tab."""

import io
from functools import partial
from pathlib import Path
from typing import NamedTuple

import streamlit as st

from prefixwatch.captures.files import reading_order
from prefixwatch.captures.problems import ONE_REQUEST
from prefixwatch.captures.reader import Source, load_captures
from prefixwatch.insights.words import judged
from prefixwatch.model.exchange import Labels
from prefixwatch.runtime.loader import Loader
from prefixwatch.store.conversations import has_times
from prefixwatch.store.queries import Filter, Queries
from prefixwatch.text import count_of, label, printable
from prefixwatch_dashboard import parts, url
from prefixwatch_dashboard.markup import banner, heading, icon, link, muted, show, tag
from prefixwatch_dashboard.rows import finding_rows
from prefixwatch_dashboard.view import View
from prefixwatch_dashboard.views.overview import summary_tiles

_FINDINGS_SHOWN = 20


class Upload(NamedTuple):
    name: str
    queries: Queries
    has_times: bool
    is_partial: bool

    def view(self) -> View:
        return View(self.queries, Filter(), is_upload=True, has_times=self.has_times, is_partial=self.is_partial)


def current() -> Upload | None:
    return st.session_state.get("upload")


def notice(upload: Upload) -> None:
    untimed = "" if upload.has_times else " It doesn't give every request's time, so nothing is drawn over time."
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        show(banner("violet", "Showing ", tag("strong", upload.name), f". Nothing was written to the store.{untimed}"))
        st.button("Back to the store", on_click=_forget)
    if upload.is_partial:
        why = link(url.to("capture"), "See why")
        show(banner("amber", "Only part of this upload could be read, and the rest may hold breaks. ", why))


def draw(view: View) -> None:
    heading(
        "Check a capture",
        "Exchanges, request bodies, HAR files, cassettes, LiteLLM or Bedrock logs, OpenInference spans, a Message "
        "Batch, or the files of a Claude Code raw-body folder. Gzip works too.",
        level=1,
    )
    key = f"files-{st.session_state.get('uploads', 0)}"
    st.file_uploader(
        "Captures", accept_multiple_files=True, key=key, label_visibility="collapsed", on_change=_load, args=(key,)
    )
    limit = st.get_option("server.maxUploadSize")
    advice = f"A file over {limit:,} MB is left out. Gzip it, or run "
    show(muted(advice, tag("code", "prefixwatch check FILE"), ", which takes any size."))
    if messages := st.session_state.get("upload_messages"):
        show(*(banner("amber", printable(message)) for message in messages))
    if current() is None:
        return
    report = view.report
    summary_tiles(report)
    if report.findings:
        heading(count_of(len(report.findings), "finding"))
        finding_rows(view, report.findings[:_FINDINGS_SHOWN])
        if len(report.findings) > _FINDINGS_SHOWN:
            show(link(url.to("findings"), "All findings", icon("arrow_forward")))
    else:
        heading(view.no_findings_words, judged(report.totals))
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
        st.session_state["upload"] = Upload(name, Queries(loader.database), has_times(loader.database), bool(problems))
        messages += [ONE_REQUEST] if loader.read == 1 and not problems else []
    elif not problems:
        messages.append("There is no request to the Messages API here.")


def _forget() -> None:
    st.session_state.update(upload=None, upload_messages=[], uploads=st.session_state.get("uploads", 0) + 1)
    url.update(id=None, at=None, match=None)
