"""What every page is given: the traffic in view, and links to the other pages."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import streamlit as st

from prefixwatch.insights.report import Report, build_report
from prefixwatch.store.queries import Filter, Queries
from prefixwatch_dashboard import selection
from prefixwatch_dashboard.charts import Periods


@dataclass
class View:
    queries: Queries
    where: Filter
    pages: dict[str, Any]

    @cached_property
    def report(self) -> Report:
        return build_report(self.queries, self.where, break_limit=0)

    @cached_property
    def periods(self) -> Periods:
        now = time.time()
        first, last = self.queries.span() or (now, now)
        since = first if self.where.since is None else self.where.since
        return Periods.covering(since, self.where.until or (last if self.where.since is None else now))

    def link(self, page: str, label: str, icon: str | None = None, **parameters: str) -> None:
        """The label is Markdown, so it must be our own words."""
        st.page_link(self.pages[page], label=label, icon=icon, query_params=selection.carried() | parameters)
