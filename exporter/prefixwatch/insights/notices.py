"""Patterns in an integration's traffic that no finding shows."""

from collections.abc import Iterator

from msgspec import Struct

from prefixwatch.model.tally import Tally
from prefixwatch.text import count_of
from prefixwatch.wire.rejections import BETA

_ENOUGH = 5
_NEARLY_ALL = 0.9


class Notice(Struct):
    kind: str
    integration: str
    message: str

    @property
    def fails_calls(self) -> bool:
        return self.kind == "block_binding_refused"


def notices_for(integration: str, tally: Tally, *, is_capture: bool) -> Iterator[Notice]:
    if tally.dropped >= _ENOUGH and tally.drop_block_requests >= _NEARLY_ALL * tally.replaying:
        yield Notice(
            "drop_block_everywhere",
            integration,
            f"drop_block is set on {tally.drop_block_requests:,} of {tally.replaying:,} replaying requests, so nothing "
            f"fails, but {count_of(tally.dropped, 'break')} dropped reasoning. Keep it for recovery only.",
        )
    if tally.binding_refused:
        yield Notice(
            "block_binding_refused",
            integration,
            f'{count_of(tally.binding_refused, "request")} failed with "block_binding: Extra inputs are not '
            "permitted\". Every call that sets thinking.block_binding fails on a route that its beta doesn't get "
            f"through. Send {BETA} in the call's own betas, and let anthropic-beta through your gateway. Where the "
            "route doesn't take that beta, leave block_binding out.",
        )
    elif tally.array_missing >= _ENOUGH and tally.array_missing * 10 >= tally.array_present:
        yield Notice(
            "beta_header_stripped",
            integration,
            f"The beta header was sent, but {count_of(tally.array_missing, 'response')} show that it didn't arrive. "
            "Let anthropic-beta through your gateway. Until then, verdicts there are predictions.",
        )
    if not is_capture and (message := beta_header_not_sent(tally)):
        yield Notice("beta_header_not_sent", integration, message)
    if message := store_not_shared(tally):
        yield Notice("store_not_shared", integration, message)


def beta_header_not_sent(tally: Tally) -> str:
    """Empty unless there are more predictions than requests that had the beta header."""
    predicted = tally.predicted_clean + tally.predicted_mismatch
    if predicted <= tally.array_present + tally.array_missing:
        return ""
    return (
        f"{predicted:,} of {count_of(tally.judged, 'verdict')} had to be predicted, since the API wasn't asked to "
        "report. Behind a gateway or on Foundry, set beta_header=on (PREFIXWATCH_BETA_HEADER=on) once you know that "
        f"it accepts the beta {BETA}. A message thread needs that beta in its own betas from its first request, and "
        'Converse needs additionalModelResponseFieldPaths=["/input_transformations"].'
    )


def store_not_shared(tally: Tally) -> str:
    """Empty unless much of the thinking that is replayed was produced out of sight."""
    unseen = tally.unrecorded + tally.unknown
    if unseen >= _ENOUGH and unseen * 4 >= tally.replaying:
        evidence = f"{unseen:,} of {tally.replaying:,} replaying requests carry thinking that wasn't seen produced"
    elif tally.unobserved >= _ENOUGH and tally.unobserved * 4 >= tally.breaks:
        evidence = f"{tally.unobserved:,} of {count_of(tally.breaks, 'break')} are on blocks that weren't seen produced"
    else:
        return ""
    return (
        f"{evidence}, so their edits can't be named and a conversation may count more than once. Unless those "
        "conversations began before observing did, give all replicas one store and one key."
    )
