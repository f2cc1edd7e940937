"""The gate before every page, and the way out."""

import os

import streamlit as st

from prefixwatch.text import label
from prefixwatch_dashboard.access import BEHIND_PROXY_VARIABLE, REFUSAL, access_on
from prefixwatch_dashboard.markup import banner, muted, name, show, tag


def is_admitted() -> bool:
    """Draws the login or the refusal if not."""
    access = access_on(st.get_option("server.address"), os.environ.get(BEHIND_PROXY_VARIABLE) == "1")
    if access == "refused":
        show(banner("red", REFUSAL))
        return False
    if access == "login" and not st.user.get("is_logged_in"):
        show(tag("h1.login", "prefixwatch"))
        sections = st.secrets["auth"].items()
        providers = [key for key, section in sections if hasattr(section, "keys") and "client_id" in section]
        for provider in providers or [None]:
            text = f"Log in with {provider}" if provider else "Log in"
            st.button(text, type="primary", on_click=st.login, args=(provider,))
        return False
    return True


def user() -> str:
    """Empty where the app has no login of its own."""
    if not st.user.get("is_logged_in"):
        return ""
    return label(st.user.get("email") or st.user.get("name") or st.user.get("sub"))


def account() -> None:
    if who := user():
        show(muted(name(who)))
        st.button("Log out", on_click=st.logout, icon=":material/logout:")
