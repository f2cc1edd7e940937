"""Wording that the CLI and the app share."""

import os
import shlex
from datetime import UTC, datetime

from prefixwatch.insights.finding import Finding
from prefixwatch.model.causes import Kind
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import Caller, Occurrence
from prefixwatch.model.tally import Tally
from prefixwatch.recipes.fixes import AFTER_A_400, fix_at
from prefixwatch.recipes.frameworks import title_of
from prefixwatch.text import count_of

Note = tuple[str, str]
"""A label, and what is said under it."""

OUTCOMES = {
    "rejected": "the API rejected the request with a 400",
    "dropped": "the API dropped the stale thinking",
    "allowed": "the API let it through; an enforcing model or account will reject it",
}
RECOVERIES = {"drop_block": "retried with drop_block", "stripped": "retried with the thinking stripped"}
KINDS: dict[Kind, str] = {
    "edit": "break",
    "latent": "latent edit",
    "stripped": "stripped replay",
    "routing": "routing drop",
    "corrupted": "corrupted request",
    "cache": "cache miss",
}
_TRIGGERS = {"release": "a deploy", "process": "a resume elsewhere", "model": "a model switch or fallback"}
_RELEASES_NAMED = 5


def percent(share: float | None) -> str:
    if share is None:
        return "–"  # noqa: RUF001
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "–"  # noqa: RUF001
    return "<$0.01" if 0 < dollars < 0.005 else f"${dollars:,.2f}"


def moment(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def ago(time: float) -> str:
    seconds = datetime.now(UTC).timestamp() - time
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count_of(int(seconds // length), unit)} ago"
    return "just now"


def time_range(since: float | None, until: float | None) -> str:
    if since is None:
        return "all stored traffic" if until is None else f"up to {moment(until)}"
    return f"from {moment(since)} to {'now' if until is None else moment(until)}"


def broken(tally: Tally) -> str:
    return f"{tally.broken_conversations:,} of {count_of(tally.judged_conversations, 'judged conversation')} broken"


def judged(tally: Tally) -> str:
    return f"{tally.judged:,} of {count_of(tally.requests, 'request')} could be judged."


def where(found: Occurrence) -> str:
    place = f"{found.file}:{found.line}" if found.file and found.line else found.file
    request = f"request {found.request}" if found.request else moment(found.time) if found.time_is_known else ""
    turn = f"turn {found.turn}" if found.conversation else ""
    return ", ".join(filter(None, (place, request, turn, found.model)))


def detail(edit: Edit) -> str:
    """What follows the edit's path: the tool or role concerned, unless the detail names it, and the detail."""
    name, subject = (edit.tool, f"tool {edit.tool}") if edit.tool else (edit.role, f"{edit.role} message")
    return f"{'' if name in edit.detail else f' ({subject})'}{', ' if ': ' in edit.detail else ': '}{edit.detail}"


def facts(found: Occurrence, edit: Edit) -> list[Note]:
    """What is said of a request wherever one of its edits is shown. A note may be empty."""
    return [
        ("result", _result(found)),
        *_callers(found),
        ("trigger", _trigger(found)),
        ("suspects", "; ".join(found.suspects)),
        ("API's hint", found.hint if edit.cause in ("unobserved", "changed_downstream") else ""),
        ("API's cache miss reason", found.cache_miss_reason),
    ]


def _result(found: Occurrence) -> str:
    block = found.block or "a block"
    if found.kind == "latent":
        return "nothing failed, since no thinking was replayed across the edit; with thinking, this would be a break"
    if found.kind == "cache":
        return "the prompt cache missed, which costs money and time, but loses no reasoning"
    if found.kind == "stripped":
        return "the model went on without that reasoning, and the API doesn't report this"
    if found.kind == "routing" and found.outcome == "predicted":
        return f"predicted: this model can't read {block}, so the API drops it and that reasoning is lost"
    if found.kind == "routing":
        return f"the API dropped {block}, and the model went on without that reasoning"
    if found.kind == "corrupted":
        return "the API rejected the request with a 400, and will reject every request with this damaged block"
    if found.outcome in OUTCOMES:
        words = f"{block} failed, and {OUTCOMES[found.outcome]}"
    else:
        words = f"predicted, and not confirmed by the API: wherever the check is enforced, {block} will fail it"
    words += " from count_tokens" if found.operation == "count_tokens" else ""
    when = "" if found.outcome == "rejected" else "after a later 400, "
    return f"{words}; {when}{RECOVERIES[found.recovery]}" if found.recovery in RECOVERIES else words


def _caller(who: Caller | None) -> str:
    """Empty when nothing is known but the model."""
    if who is None:
        return ""
    frames = ", called from ".join(filter(None, (who.call_site, *who.outer_frames)))
    if who.framework and frames:
        # With none of the application's code on the stack, the frames are the library's own.
        is_its_own = who.call_site.startswith(who.framework.partition("/")[0] + os.sep)
        frames = f"{'at' if is_its_own else 'called from'} {frames}"
    return ", ".join(filter(None, (title_of(who.framework), frames, who.release and f"release {who.release}")))


def _callers(found: Occurrence) -> list[Note]:
    """One note where the same code made both requests."""
    producer, breaker = _caller(found.produced_by), _caller(found.broken_by)
    if producer in ("", breaker):
        return [("sent by", breaker)]
    return [("produced by", producer), ("broken by" if found.kind == "edit" else "replayed by", breaker)]


def _trigger(found: Occurrence) -> str:
    return "; ".join(
        f"the {name} changed from {getattr(found.produced_by, name) or 'none'} to "
        f"{getattr(found.broken_by, name) or 'none'} ({_TRIGGERS[name]})"
        for name in found.callers_differ_in
    )


def recovery_advice(found: Occurrence, finding: Finding | None = None) -> str:
    """How to get past a 400. Empty if a retry did so, or if the client is a product that its user can't change."""
    has_failed = found.outcome == "rejected" or (finding is not None and finding.failed_requests > 0)
    is_stuck = found.kind == "edit" and has_failed and not found.recovery
    return AFTER_A_400 if is_stuck and not fix_at(found.first_edit.cause, found.broken_by).is_product else ""


def status(finding: Finding) -> str:
    words = finding.status_words
    if ignored := finding.ignored:
        until = f" until {moment(ignored.until)}" if ignored.until else ""
        words += f"{f' by {ignored.author}' if ignored.author else ''}{until} ({ignored.reason})"
    if finding.time_is_known:
        words += f"; seen from {moment(finding.first_seen)} to {moment(finding.last_seen)}"
    return words


def releases(finding: Finding) -> str:
    """The latest few, oldest first."""
    earlier = len(finding.releases) - _RELEASES_NAMED
    return ", ".join(finding.releases[-_RELEASES_NAMED:]) + (f" and {earlier:,} earlier" if earlier > 0 else "")


def locations(finding: Finding) -> str:
    return "; ".join(f"{place} ({number:,})" for place, number in finding.locations.items())


def occurred(finding: Finding) -> str:
    outcomes = ", ".join(f"{number:,} {outcome}" for outcome, number in finding.outcomes.items())
    words = count_of(finding.breaks if finding.kind == "edit" else finding.occurrences, KINDS[finding.kind])
    return f"{words} ({outcomes})" if outcomes else words


def extent(finding: Finding) -> str:
    words, latent = occurred(finding), finding.occurrences - finding.breaks if finding.kind == "edit" else 0
    words += f" in {count_of(finding.conversations, 'conversation')}" if finding.conversations else ""
    words += f", and {count_of(latent, KINDS['latent'])}" if latent > 0 else ""
    return words + (f"; {count_of(finding.failed_requests, 'request')} failed" if finding.failed_requests else "")


def later(finding: Finding) -> str:
    """What became of blocks that were only at risk. Empty if they still are."""
    fates = {"rejected": "rejected with a 400", "dropped": "dropped"}
    parts = [fates[outcome] for outcome in finding.later_outcomes]
    return f"thinking that was let through at first has since been {' and '.join(parts)}" if parts else ""


def ignore_command(finding: str, reason: str, until: str = "") -> str:
    return shlex.join(
        ["prefixwatch", "ignore", finding, f"--reason={reason}", *([f"--until={until}"] if until else [])]
    )
