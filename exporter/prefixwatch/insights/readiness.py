"""What would break on a model or account that enforces the check, and what has been seen of enforcement."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from prefixwatch.insights.findings import Finding
from prefixwatch.insights.releases import ENOUGH_CONVERSATIONS
from prefixwatch.model.tally import Tally, ratio

MIN_COVERAGE = 0.5


class Readiness(Struct):
    """Of one running release."""

    integration: str
    release: str
    state: Literal["ready", "not ready", "not enough evidence"]
    conversations: int
    judged_conversations: int
    would_be_rejected: int
    share: float | None
    """Of the judged conversations. None when too little thinking was replayed to give one."""
    fix_first: list[str]
    """Ids of findings, the one that breaks most conversations first. Empty unless it is not ready."""
    latent: list[str]
    """Ids of edits that break nothing in this release today, and will once thinking is replayed across them."""


class Enforcement(Struct):
    account: str
    model: str
    seen: Literal["enforced", "not enforced", "both", "not seen"]
    rejected_by_default: int
    """400s for requests that left the behaviour unset."""
    allowed: int
    predictions_checked: int
    predictions_agreed: int
    agreement: float | None


def readiness_of(integration: str, release: str, tally: Tally, findings: list[Finding]) -> Readiness:
    """`findings` are the integration's."""
    counted, set_aside, latent = {}, {}, []
    for finding in findings:
        # A deploy breaks conversations that began, and so are counted, under the release before it.
        producer = finding.example.produced_by
        if finding.across_releases:
            parts = list(finding.by_release.values()) if producer and producer.release == release else []
            is_open = finding.status != "gone" and tally.exposed_conversations > 0
        else:
            parts = [finding.by_release[release]] if release in finding.by_release else []
            is_open = release in finding.open_in
        if not parts or finding.kind not in ("edit", "latent"):
            continue
        exposed = sum([each.exposed_conversations for each in parts])
        if finding.ignored or not is_open:
            set_aside[finding.id] = exposed
        elif exposed:
            counted[finding.id] = exposed
        elif not finding.across_releases and parts[0].other_occurrences and not parts[0].broken_conversations:
            latent.append(finding.id)

    rejected = conversations_left(tally.exposed_conversations, counted.values(), set_aside.values())
    # A conversation that began before the range isn't in the tally, but its break in the range still counts.
    is_broken = rejected or (counted and tally.drop_block_requests < tally.replaying)
    has_evidence = tally.judged_conversations >= ENOUGH_CONVERSATIONS and (tally.coverage or 0) >= MIN_COVERAGE
    return Readiness(
        integration,
        release,
        "not ready" if is_broken else "ready" if has_evidence else "not enough evidence",
        tally.conversations,
        tally.judged_conversations,
        rejected,
        ratio(rejected, tally.judged_conversations) if has_evidence else None,
        sorted(counted, key=lambda finding: -counted[finding]) if is_broken else [],
        latent,
    )


def conversations_left(total: int, counted: Iterable[int], set_aside: Iterable[int]) -> int:
    """How many of `total` broken conversations have a finding that counts, given the number that each finding broke.

    Rollups don't say which findings share a conversation, so this errs high: one that is set aside hides no other.
    """
    return max(total - sum(set_aside), min(total, sum(counted)))


def enforcement_of(account: str, model: str, tally: Tally) -> Enforcement:
    seen: Literal["enforced", "not enforced", "both", "not seen"]
    if tally.enforced:
        seen = "both" if tally.tolerated else "enforced"
    else:
        seen = "not enforced" if tally.tolerated else "not seen"
    checked = tally.agreed + tally.disagreed
    return Enforcement(
        account, model, seen, tally.enforced, tally.tolerated, checked, tally.agreed, ratio(tally.agreed, checked)
    )
