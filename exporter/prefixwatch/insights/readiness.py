"""What would break on a model or account that enforces the check, and what has been seen of enforcement."""

from typing import Literal

from msgspec import Struct

from prefixwatch.insights.findings import Finding
from prefixwatch.model.tally import Tally, ratio

MIN_JUDGED_CONVERSATIONS = 20
MIN_COVERAGE = 0.5


class Readiness(Struct):
    integration: str
    state: Literal["ready", "not ready", "not enough evidence"]
    conversations: int
    judged_conversations: int
    would_be_rejected: int
    share: float | None
    """None when too little thinking was replayed to give one."""
    fix_first: list[str]
    """Ids of findings, the one that breaks most conversations first."""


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


def readiness_of(integration: str, tally: Tally, findings: list[Finding]) -> Readiness:
    has_evidence = tally.judged_conversations >= MIN_JUDGED_CONVERSATIONS and (tally.coverage or 0) >= MIN_COVERAGE
    blocking = [
        finding
        for finding in findings
        if finding.integration == integration and finding.status != "gone" and finding.outcomes.keys() - {"dropped"}
    ]
    return Readiness(
        integration,
        "not ready" if tally.exposed_conversations else "ready" if has_evidence else "not enough evidence",
        tally.conversations,
        tally.judged_conversations,
        tally.exposed_conversations,
        ratio(tally.exposed_conversations, tally.conversations) if has_evidence else None,
        [finding.id for finding in sorted(blocking, key=lambda finding: -finding.conversations)],
    )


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
