"""What an empty store shows."""

import json
import shlex

from prefixwatch.store.location import Location
from prefixwatch_dashboard import url
from prefixwatch_dashboard.markup import code, heading, icon, link, show, tag

_WAYS = (
    (
        "In Python",
        "Two lines at start-up cover every Anthropic client.",
        "import prefixwatch\nprefixwatch.instrument(store={python})",
        "python",
    ),
    (
        "With no code change",
        "Child processes are covered too.",
        "prefixwatch run --store {shell} -- python app.py",
        "bash",
    ),
    (
        "From any language",
        "Point the client's base URL at the proxy.",
        "prefixwatch proxy --store {shell} --upstream https://api.anthropic.com --port 8787\n"
        "export ANTHROPIC_BASE_URL=http://127.0.0.1:8787",
        "bash",
    ),
    (
        "From files that you have",
        "Captures, logs, spans and cassettes.",
        "prefixwatch import --store {shell} traffic.jsonl",
        "bash",
    ),
)


def draw(store: str) -> None:
    location = Location(store)
    # The application may start in another folder.
    address = str(location.path.absolute() if location.path else location)
    password = " Add the URL's password and options, which aren't shown here." if location.url else ""
    show(
        tag("h1", "No traffic yet"),
        tag("p", "This app reads ", tag("code", location), ", which is empty or doesn't exist yet."),
        tag("p.muted", f"Attach prefixwatch to an application that calls Claude.{password}"),
    )
    for title, explanation, example, language in _WAYS:
        heading(title, explanation)
        code(example.format(python=json.dumps(address, ensure_ascii=False), shell=shlex.quote(address)), language)
    show(link(url.to("capture"), icon("upload_file"), "Or check a capture now, without storing it"))
