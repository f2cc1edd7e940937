"""Who may see the app. The launcher and the app itself both apply this rule."""

import ipaddress
from typing import Literal

import streamlit as st
from streamlit.errors import StreamlitSecretNotFoundError

BEHIND_PROXY_VARIABLE = "PREFIXWATCH_BEHIND_AUTHENTICATING_PROXY"
REFUSAL = (
    "On an address other than loopback the app needs a login. Configure Streamlit's OIDC login under [auth] in "
    ".streamlit/secrets.toml, or pass --behind-authenticating-proxy if a proxy in front of it logs people in."
)

Access = Literal["local", "proxy", "login", "refused"]


def access_on(host: str | None, behind_proxy: bool) -> Access:
    if behind_proxy:
        return "proxy"
    if _has_login():
        return "login"
    return "local" if _is_loopback(host) else "refused"


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _has_login() -> bool:
    try:
        return "redirect_uri" in st.secrets.get("auth", {})
    except StreamlitSecretNotFoundError:
        return False
