"""One log line for each new break, and one for each conversation in which another kind of finding occurs."""

import logging
from collections.abc import Iterable

from prefixwatch.logs import log
from prefixwatch.model.observation import Observation
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.recipes.fixes import fix_at

_LINE = "%s at %s (%s) %s. finding=%s kind=%s integration=%s model=%s conversation=%s caller=%s. Fix: %s"


def log_breaks(observations: Iterable[Observation]) -> None:
    if not log.isEnabledFor(logging.WARNING):
        return
    for observation in observations:
        for found in observation.notable if observation.occurrences else ():
            edit = found.first_edit
            log.warning(
                _LINE,
                edit.cause,
                edit.path,
                edit.detail,
                _effect(found),
                ",".join(found.findings),
                found.kind,
                found.integration,
                found.model,
                found.conversation_name or found.conversation or "unknown",
                found.broken_by.call_site or found.broken_by.framework or "unknown",
                fix_at(edit.cause, found.broken_by).words,
                extra={"prefixwatch_cause": edit.cause, "prefixwatch_finding": found.finding},
            )


def _effect(found: Occurrence) -> str:
    if found.kind == "edit":
        return f"invalidated {found.block} on turn {found.turn}: {found.outcome}"
    if found.kind == "latent":
        return f"edited the history on turn {found.turn}, with no thinking to lose yet"
    return f"{'failed the request' if found.outcome == 'rejected' else 'lost thinking'} on turn {found.turn}"
