"""What each Python process below `prefixwatch run` does at start-up."""

from wrapt import register_post_import_hook

from prefixwatch.taps.autoload import instrument_when_needed
from prefixwatch.taps.run.notes import note


def start() -> None:
    note("attached")
    register_post_import_hook(lambda _: note("agent_sdk"), "claude_agent_sdk")
    instrument_when_needed()
