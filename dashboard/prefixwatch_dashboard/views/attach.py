"""What an empty store shows."""

import streamlit as st

from prefixwatch_dashboard.markup import heading
from prefixwatch_dashboard.view import View

_WAYS = (
    (
        "In Python",
        "Two lines at start-up cover every Anthropic client.",
        "import prefixwatch\nprefixwatch.instrument()",
        "python",
    ),
    ("With no code change", "Child processes are covered too.", "prefixwatch run -- python app.py", "bash"),
    (
        "From any language",
        "Point the client's base URL at the proxy.",
        "prefixwatch proxy --upstream https://api.anthropic.com --port 8787\nexport ANTHROPIC_BASE_URL=http://127.0.0.1:8787",
        "bash",
    ),
    (
        "From files that you have",
        "Captures, request bodies, HAR files and VCR cassettes.",
        "prefixwatch import traffic.jsonl",
        "bash",
    ),
)


def draw(view: View) -> None:
    heading(
        "No traffic yet",
        "Attach prefixwatch to an application that calls Claude, with this app's PREFIXWATCH_STORE, and reload.",
        level=1,
    )
    for title, explanation, code, language in _WAYS:
        heading(title, explanation)
        st.code(code, language)
    view.link("capture", "Or check a capture now, without storing it", ":material/upload_file:")
