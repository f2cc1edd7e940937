"""Ignores a finding, or takes that back. It is the only thing that the app writes."""

import streamlit as st

from prefixwatch.errors import PrefixwatchError
from prefixwatch.insights.finding import Finding
from prefixwatch.insights.times import parse_time
from prefixwatch.insights.words import ignore_command, moment
from prefixwatch.store.ignoring import MAX_REASON_CHARACTERS, can_ignore, ignore, unignore
from prefixwatch.store.queries import Queries
from prefixwatch_dashboard import login
from prefixwatch_dashboard.markup import banner, code, muted, show, tag

_MEANING = "An ignored finding leaves the ranking, readiness and the gate, and stays in the rates."


def control(queries: Queries, finding: Finding) -> None:
    verb, symbol = ("Unignore", ":material/visibility:") if finding.ignored else ("Ignore", ":material/visibility_off:")
    if not can_ignore(queries):
        with st.popover(verb, icon=symbol):
            show(tag("p", _MEANING), muted("This app can only read the store. Run this with a role that can write:"))
            command = f"prefixwatch unignore {finding.id}" if finding.ignored else ignore_command(finding.id, "WHY")
            code(command, "bash")
    elif finding.ignored:
        st.button(verb, icon=symbol, on_click=_write, args=(queries, finding))
    else:
        with st.popover(verb, icon=symbol), st.form("ignore", border=False):
            show(muted(_MEANING))
            st.text_input("Reason", key="ignore-reason", max_chars=MAX_REASON_CHARACTERS)
            # Streamlit's date input gives None for a date that it refuses, which would mean for ever.
            st.text_input("Until (UTC), or empty for ever", key="ignore-until", placeholder="2027-01-31, or 14d")
            st.form_submit_button("Ignore this finding", type="primary", on_click=_write, args=(queries, finding))


def notice(finding: Finding) -> None:
    banners = [banner("red", problem)] if (problem := st.session_state.pop("ignore-problem", "")) else []
    if ignored := finding.ignored:
        who = f" by {ignored.author}" if ignored.author else ""
        until = f", until {moment(ignored.until)}" if ignored.until else ""
        banners.append(
            banner("grey", f"Ignored{who} at {moment(ignored.since)}{until}: ", tag("strong", ignored.reason))
        )
    if banners:
        show(*banners)


def _write(queries: Queries, finding: Finding) -> None:
    try:
        if finding.ignored:
            unignore(queries, finding.id)
            return
        text = st.session_state["ignore-until"].strip()
        until = parse_time(text, ahead=True) if text else None
        ignore(queries, finding.id, st.session_state["ignore-reason"], until, login.user())
    except PrefixwatchError as error:
        st.session_state["ignore-problem"] = f"Nothing was changed. {error}"
