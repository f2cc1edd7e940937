"""What would break on a model or account that enforces the check, and what has been seen of enforcement."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from prefixwatch.insights.evidence import Evidence, Result
from prefixwatch.model.tally import Tally, ratio


class Readiness(Result):
    """Of one running release."""

    integration: str
    release: str
    conversations: int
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


def readiness_of(integration: str, release: str, tally: Tally, evidence: Evidence) -> Readiness:
    """The gate with a limit of zero. It is about what the release does now, so a finding that is gone is left out."""
    result = evidence.judge({(integration, release): tally}, 0, counts_fixed=False)
    latent = [
        finding.id
        for finding in evidence.findings[integration, release]
        if finding.kind in ("edit", "latent") and not (finding.ignored or finding.across_releases)
        if (part := finding.by_release[release]).other_occurrences and not part.is_broken
        if not finding.is_fixed_in(release)
    ]
    return Readiness(integration, release, tally.conversations, latent, **asdict(result))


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
