import pytest
import streamlit as st

from prefixwatch_dashboard.access import BEHIND_PROXY_VARIABLE
from support.history import History
from support.pages import Page


@pytest.fixture
def visit(monkeypatch):
    def visit(store, page="overview", behind_proxy="1", **parameters):
        monkeypatch.setenv("PREFIXWATCH_STORE", str(store))
        monkeypatch.setenv(BEHIND_PROXY_VARIABLE, behind_proxy)
        return Page().go(page, **parameters)

    yield visit
    st.cache_resource.clear()


@pytest.fixture
def run(visit):
    """Returns a page's text and code."""
    return lambda *arguments, **parameters: visit(*arguments, **parameters).text


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "store.db")
