"""Tells the API's 400s apart, through whatever a cloud or gateway has wrapped around them.

A gateway's error may quote the conversation, so only fixed words and indexes are taken from one.
"""

import re

from msgspec import Struct

from prefixwatch.model.causes import CorruptedCause

BETA = "thinking-binding-controls-2026-08-01"
THREADS_BETA = "message-threads-"
"""Its name, up to the date."""

MAX_ERROR_BYTES = 16_384
_BOUND_ELSEWHERE = "bound to a different conversation"
_BLOCK_PATH = re.compile(r"messages\.\d{1,9}\.content\.\d{1,9}")
_SENTENCE_END = re.compile(r"(?<=\.)\s+")
_STANDING_ADVICE = re.compile(r"Remove the block|That setting|prefix_mismatch_behavior")
_SAYS_IT_DIFFERS = re.compile(r"\b(?:differs?|missing|changed|added|removed)\b")
_WHAT_DIFFERS = re.compile(r"\b(?:(?:messages|system|tools)\.\d{1,9}(?:\.content\.\d{1,9})?|system|tools|messages)\b")
_CORRUPTIONS: tuple[tuple[CorruptedCause, re.Pattern[str]], ...] = (
    (
        "signature_corrupted",
        re.compile(
            r"Invalid `?(?:signature|data)`? in `?(?:redacted_)?thinking`? block"
            r"|thinking\.(?:signature|data): (?:Field required|Input should be)"
        ),
    ),
    (
        "thinking_modified",
        re.compile(
            r"thinking`? blocks (?:in the latest assistant message )?cannot be modified"
            r"|thinking\.thinking: (?:Field required|Input should be)|each thinking block must contain"
        ),
    ),
)


class Rejection(Struct, frozen=True, gc=False):
    """The 400 for a block that failed the prefix check."""

    path: str
    hint: str


class Corruption(Struct, frozen=True, gc=False):
    """The 400 for a block that didn't come back as it was received."""

    cause: CorruptedCause
    path: str


def prefix_rejection(body: bytes) -> Rejection | None:
    before, found, after = _text(body).partition(_BOUND_ELSEWHERE)
    if not found:
        return None
    sentences = (sentence for sentence in _SENTENCE_END.split(after)[1:4] if not _STANDING_ADVICE.search(sentence))
    sentence = next(sentences, "").partition('"')[0]
    places = _WHAT_DIFFERS.findall(sentence) if _SAYS_IT_DIFFERS.search(sentence) else []
    return Rejection(_last_path(before), f"The API points to `{max(places, key=len)}`." if places else "")


def corruption(body: bytes) -> Corruption | None:
    text = _text(body)
    for cause, pattern in _CORRUPTIONS if _BOUND_ELSEWHERE not in text else ():
        if match := pattern.search(text):
            return Corruption(cause, _last_path(text[: match.start()]))
    return None


def lacked_beta(body: bytes) -> bool:
    """Whether the API refused `block_binding` because the beta header didn't reach it."""
    return "block_binding: Extra inputs are not permitted" in _text(body)


def _text(body: bytes) -> str:
    return body[:MAX_ERROR_BYTES].decode(errors="replace")


def _last_path(text: str) -> str:
    paths = _BLOCK_PATH.findall(text)
    return str(paths[-1]) if paths else ""
