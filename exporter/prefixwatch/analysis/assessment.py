"""What is known of a request before anything that counts once has been claimed."""

from msgspec import Struct

from prefixwatch.analysis.linking import Link
from prefixwatch.analysis.misses import Miss
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.recognising import Replayed
from prefixwatch.analysis.verdict import Judgement
from prefixwatch.prefix.entries import Record, Turn


class Assessment(Struct, frozen=True, gc=False):
    parsed: ParsedExchange
    link: Link
    judgement: Judgement
    miss: Miss | None = None
    """Of the prompt cache."""

    @property
    def last_turn(self) -> Replayed | None:
        """The request's last reply, if it comes back with no thinking and was seen produced."""
        turns, prefix = self.link.turns, self.parsed.prefix
        return turns[-1] if turns and prefix and turns[-1][0].message == prefix.history.last_reply else None

    @property
    def edits_last_turn(self) -> bool:
        """Whether `last_turn` comes back after another prefix than it was produced with, thinking aside."""
        if not ((last := self.last_turn) and (prefix := self.parsed.prefix)):
            return False
        replayed, turn = last
        return not turn.has_messages_of(replayed) or (turn.system, turn.tools) != (prefix.system.key, prefix.tools.key)

    @property
    def previous(self) -> Record | Turn | None:
        """What was recorded of the request that this one continues."""
        thinking, prefix = self.parsed.thinking, self.parsed.prefix
        if thinking and prefix and thinking[-1].message == prefix.history.last_reply:
            return self.judgement.records[-1] if self.judgement.records else None
        return last[1] if (last := self.last_turn) else None

    @property
    def replays_empty_thinking(self) -> bool:
        return any(record.empty for record in self.judgement.records if record)
