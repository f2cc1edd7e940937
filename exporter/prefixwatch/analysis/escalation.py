"""Follows a break's blocks: a later request that fails or loses them adds its cost to that break's findings."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.loss import tokens_of
from prefixwatch.analysis.occurrences import even_parts
from prefixwatch.analysis.verdict import Failure
from prefixwatch.model.observation import FindingShare
from prefixwatch.model.occurrence import LOSING
from prefixwatch.model.tally import FindingTally
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Incident
from prefixwatch.prefix.ledger import Ledger

Carried = list[tuple[Incident, list[Failure]]]
"""Earlier breaks, oldest first, each with those of its blocks that cost this request something."""


def remember(incident: Incident, failures: Iterable[Failure], ledger: Ledger) -> None:
    for failure in failures:
        ledger.put(keys.break_of(failure.key), incident)


def carried_by(assessment: Assessment, won: Collection[int], ledger: Ledger) -> Carried:
    """A stale block costs a request each time that it is rejected, and its reasoning the first time that it is lost."""
    repeats = [
        failure
        for failure in assessment.judgement.failures
        if failure.key not in won and failure.outcome in LOSING
        if failure.outcome == "rejected" or keys.lost_block(failure.key) in won
    ]
    ledger.load([keys.break_of(failure.key) for failure in repeats])
    by_break: dict[int, tuple[Incident, list[Failure]]] = {}
    for failure in repeats:
        if incident := ledger.peek(keys.break_of(failure.key), Incident):
            by_break.setdefault(incident.break_id, (incident, []))[1].append(failure)
    return list(by_break.values())


def shares_of(carried: Carried, won: Collection[int], is_rejected: bool, own: list[FindingShare]) -> list[FindingShare]:
    """`own` are the request's other shares. A failed request counts once in each finding."""
    tallies: defaultdict[str, FindingTally] = defaultdict(FindingTally)
    counted = {share.finding for share in own if share.tally.failed_requests}
    shares = {}
    for incident, failures in carried:
        lost = [failure.record for failure in failures if keys.lost_block(failure.key) in won]
        for number, (finding, cause, place) in enumerate(incident.findings):
            tally = tallies[finding]
            tally.other_failed_requests = int(is_rejected and finding not in counted)
            if lost:
                blocks, tokens = even_parts((len(lost), tokens_of(lost)), number, len(incident.findings))
                tally.later_rejected, tally.later_dropped = int(is_rejected), int(not is_rejected)
                tally.later_lost_blocks += blocks
                tally.later_lost_tokens += tokens
                tally.lost_tokens += tokens
            shares[finding] = FindingShare(finding, "edit", cause, place, tally)
    return [share for share in shares.values() if share.tally.items()]
