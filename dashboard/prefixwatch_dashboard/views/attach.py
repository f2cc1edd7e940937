"""What an empty store shows."""

from prefixwatch.store.location import Location
from prefixwatch_dashboard import url
from prefixwatch_dashboard.markup import code, heading, icon, link, show, tag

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
        "Captures, logs, spans and cassettes.",
        "prefixwatch import traffic.jsonl",
        "bash",
    ),
)


def draw(store: str) -> None:
    show(
        tag("h1", "No traffic yet"),
        tag("p", "This app reads ", tag("code", Location(store)), ", which is empty or doesn't exist yet."),
        tag("p.muted", "Attach prefixwatch to an application that calls Claude, with that as its PREFIXWATCH_STORE."),
    )
    for title, explanation, example, language in _WAYS:
        heading(title, explanation)
        code(example, language)
    show(link(url.to("capture"), icon("upload_file"), "Or check a capture now, without storing it"))
