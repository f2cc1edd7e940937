"""What to do about each alert. Alerts link here."""

import streamlit as st

from prefixwatch.telemetry.runbook import runbook_sections
from prefixwatch_dashboard.markup import heading
from prefixwatch_dashboard.view import View


def draw(view: View) -> None:
    (title, introduction), *alerts = runbook_sections()
    heading(title, level=1)
    st.markdown(introduction)
    for alert, text in alerts:
        st.subheader(alert, anchor=alert.lower())
        st.markdown(text)
