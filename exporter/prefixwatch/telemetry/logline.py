"""Logs a finding in full the first time that a process sees it, and after that a count now and then."""

import logging
import time
from collections.abc import Iterable

from msgspec import Struct

from prefixwatch.logs import log
from prefixwatch.model.edit import Edit
from prefixwatch.model.observation import FindingShare, Observation
from prefixwatch.model.occurrence import Occurrence
from prefixwatch.model.tally import HOUR
from prefixwatch.recipes.fixes import AFTER_A_400, fix_at

_IN_FULL = "%s at %s (%s) %s. finding=%s kind=%s integration=%s model=%s conversation=%s caller=%s. Fix: %s%s"
_COUNT = "%s has now occurred %d times in this process. finding=%s integration=%s"
_LATER = "thinking that %s put at risk is now %s. finding=%s integration=%s model=%s%s"
_HOW_TO_SEE_TEXT = " To see the text: `prefixwatch run --record FILE -- COMMAND`."
_MAX_FINDINGS = 10_000


class _Seen(Struct, gc=False):
    logged_at: float
    times: int = 1
    next_count: int = 10


class FindingLog:
    """A count is logged at 10, 100, 1,000 and so on, and when a finding recurs an hour after its last line."""

    def __init__(self, *, text_is_kept: bool) -> None:
        self._ending = "" if text_is_kept else _HOW_TO_SEE_TEXT
        self._seen: dict[str, _Seen] = {}
        self._escalated: set[tuple[str, str]] = set()

    def add(self, observations: Iterable[Observation]) -> None:
        if not log.isEnabledFor(logging.WARNING):
            return
        for observation in observations:
            for found in observation.notable if observation.occurrences else ():
                for finding in found.findings:
                    self._note(found, finding)
            for share in observation.shares:
                if share.tally.later_rejected or share.tally.later_dropped:
                    self._note_escalation(observation, share)

    def _note_escalation(self, observation: Observation, share: FindingShare) -> None:
        outcome, advice = ("rejected", f". {AFTER_A_400}") if share.tally.later_rejected else ("dropped", "")
        if (share.finding, outcome) not in self._escalated and len(self._escalated) < _MAX_FINDINGS:
            self._escalated.add((share.finding, outcome))
            series, extra = observation.series, {"prefixwatch_cause": share.cause, "prefixwatch_finding": share.finding}
            log.warning(
                _LATER, share.cause, outcome, share.finding, series.integration, series.model, advice, extra=extra
            )

    def _note(self, found: Occurrence, finding: str) -> None:
        edit, seen, now = found.edit_of(finding), self._seen.get(finding), time.monotonic()
        extra = {"prefixwatch_cause": edit.cause, "prefixwatch_finding": finding}
        if seen is None:
            if len(self._seen) >= _MAX_FINDINGS:
                self._seen.clear()
            self._seen[finding] = _Seen(now)
            log.warning(
                _IN_FULL, *_details(found, edit, finding), "" if found.kind == "cache" else self._ending, extra=extra
            )
            return
        seen.times += 1
        if seen.times == seen.next_count:
            seen.next_count *= 10
        elif now - seen.logged_at < HOUR:
            return
        seen.logged_at = now
        log.warning(_COUNT, edit.cause, seen.times, finding, found.integration, extra=extra)


def _details(found: Occurrence, edit: Edit, finding: str) -> tuple[str, ...]:
    return (
        edit.cause,
        edit.path,
        edit.detail,
        _effect(found),
        finding,
        found.kind,
        found.integration,
        found.model,
        found.conversation_name or found.conversation or "unknown",
        found.broken_by.call_site or found.broken_by.framework or "unknown",
        fix_at(edit.cause, found.broken_by).words,
    )


def _effect(found: Occurrence) -> str:
    if found.kind == "edit":
        return f"invalidated {found.block} on turn {found.turn}: {found.outcome}"
    if found.kind == "latent":
        return f"edited the history on turn {found.turn}, with no thinking to lose yet"
    if found.kind == "cache":
        return f"missed the prompt cache on turn {found.turn}"
    return f"{'failed the request' if found.outcome == 'rejected' else 'lost thinking'} on turn {found.turn}"
