"""Patterns in an integration's traffic that no single break shows."""

from collections.abc import Iterator

from msgspec import Struct

from prefixwatch.model.tally import Tally
from prefixwatch.text import count_of

_ENOUGH = 5
_NEARLY_ALL = 0.9


class Notice(Struct):
    kind: str
    integration: str
    message: str


def notices_for(integration: str, tally: Tally) -> Iterator[Notice]:
    if tally.stripped_blocks:
        loss = f"{count_of(tally.stripped_blocks, 'thinking block')} (about {tally.stripped_tokens:,} tokens)"
        if tally.stripped_empty_blocks == tally.stripped_blocks and not tally.replayed_empty:
            yield Notice(
                "empty_blocks_skipped",
                integration,
                f"The client left out {loss}. Each had empty text, and no empty block ever came back, which points to "
                "a serializer that skips them. Their signatures hold the reasoning, so send them back.",
            )
        else:
            yield Notice(
                "thinking_stripped",
                integration,
                f"The client left out {loss} when it replayed their turns. The API doesn't report this loss.",
            )
    if tally.dropped >= _ENOUGH and tally.drop_block_requests >= _NEARLY_ALL * tally.replaying:
        yield Notice(
            "drop_block_everywhere",
            integration,
            f"drop_block is set on {tally.drop_block_requests:,} of {tally.replaying:,} replaying requests, so nothing "
            f"fails, but {count_of(tally.dropped, 'break')} dropped reasoning. Keep it for recovery only.",
        )
    if tally.array_missing >= _ENOUGH and tally.array_missing * 10 >= tally.array_present:
        yield Notice(
            "beta_header_stripped",
            integration,
            f"The beta header was sent, but {count_of(tally.array_missing, 'response')} show that it didn't arrive. "
            "Let anthropic-beta through your gateway. Until then, verdicts there are predictions.",
        )
    if tally.unobserved >= _ENOUGH and tally.unobserved * 4 >= tally.breaks:
        yield Notice(
            "store_not_shared",
            integration,
            f"{tally.unobserved:,} of {count_of(tally.breaks, 'break')} are on blocks that weren't seen produced. "
            "Give all replicas one store and one key.",
        )
