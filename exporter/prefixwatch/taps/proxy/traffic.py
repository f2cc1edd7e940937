"""Counts what the proxy doesn't observe, and puts it in words."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Literal

from prefixwatch.logs import log, warn_once
from prefixwatch.telemetry.definitions import PROXY_TURNED_AWAY, PROXY_UNOBSERVED
from prefixwatch.telemetry.samples import Sample
from prefixwatch.text import count_of

Reason = Literal["chat_completions", "responses", "other_path", "signed", "counted_upstream"]

_WORDS: dict[Reason, str] = {
    "chat_completions": "to /chat/completions, where OpenAI's format has no thinking signatures",
    "responses": "to /responses, where OpenAI's format has no thinking signatures",
    "other_path": "to paths that carry no conversation",
    "signed": "signed with AWS SigV4, which can't pass through a proxy",
    "counted_upstream": "counted by another prefixwatch proxy upstream",
}
_WARN_EVERY_SECONDS = 60


def reason_for_path(path: str) -> Reason:
    path = path.rstrip("/")
    if path.endswith("/chat/completions"):
        return "chat_completions"
    return "responses" if path.endswith("/responses") else "other_path"


class Traffic:
    def __init__(self, count: Callable[[Sample], None], file_limit: int) -> None:
        self._count, self._file_limit = count, file_limit
        self.observed = self.turned_away = 0
        self.unobserved: Counter[Reason] = Counter()
        self.last_user_agent = ""
        self._warn_at = 0.0

    def note_observed(self, user_agent: str) -> None:
        self.observed += 1
        self.last_user_agent = user_agent

    def note_unobserved(self, reason: Reason) -> None:
        self.unobserved[reason] += 1
        self._count(Sample(PROXY_UNOBSERVED, (reason,), 1))
        if reason != "other_path":
            warn_once(reason, "the proxy doesn't observe requests %s", _WORDS[reason])

    def note_turned_away(self) -> None:
        self.turned_away += 1
        self._count(Sample(PROXY_TURNED_AWAY, (), 1))
        if (now := time.monotonic()) >= self._warn_at:
            self._warn_at = now + _WARN_EVERY_SECONDS
            log.warning(
                "clients are being turned away (%d so far): the limit of %d open files is reached, at two for each "
                "request. Raise the hard limit (`ulimit -Hn`, LimitNOFILE), or add a replica",
                self.turned_away,
                self._file_limit,
            )

    def unobserved_in_words(self) -> str:
        return "; ".join(
            f"{count_of(number, 'request')} {_WORDS[reason]}" for reason, number in self.unobserved.most_common()
        )

    def why_nothing(self) -> str:
        if self.unobserved:
            return f"The proxy got {self.unobserved_in_words()}."
        return "No request reached the proxy."
