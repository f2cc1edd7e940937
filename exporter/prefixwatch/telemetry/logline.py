"""One log line for each new break, and none for repeats."""

import logging
from collections.abc import Iterable

from prefixwatch.logs import log
from prefixwatch.model.causes import describe
from prefixwatch.model.observation import Observation

_LINE = "%s at %s (%s) invalidated %s on turn %d: %s. integration=%s model=%s conversation=%s caller=%s. Fix: %s"


def log_breaks(observations: Iterable[Observation]) -> None:
    if not log.isEnabledFor(logging.WARNING):
        return
    for observation in observations:
        if found := observation.new_break:
            edit = found.first_edit
            log.warning(
                _LINE,
                edit.cause,
                edit.path,
                edit.detail,
                found.block,
                found.turn,
                found.outcome,
                found.integration,
                found.model,
                found.conversation_name or found.conversation or "unknown",
                found.broken_by.call_site or "unknown",
                describe(edit.cause).fix,
                extra={"prefixwatch_cause": edit.cause},
            )
