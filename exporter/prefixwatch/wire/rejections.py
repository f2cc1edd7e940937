"""Tells the API's 400s apart, through whatever a cloud or gateway has wrapped around them."""

import re

from msgspec import Struct

BETA = "thinking-binding-controls-2026-08-01"

MAX_ERROR_BYTES = 16_384
_BOUND_ELSEWHERE = "bound to a different conversation"
_BLOCK_PATH = re.compile(r"messages\.\d+\.content\.\d+")
_SENTENCE_END = re.compile(r"(?<=\.)\s+")
_STANDING_ADVICE = re.compile(r"Remove the block|That setting|prefix_mismatch_behavior")
# Plain words about the block only: what a gateway appends may quote the conversation.
_HINT = re.compile(r"[A-Z`][\w`.,;:()/\[\]' -]{10,240}?\.(?![\w`])", re.ASCII)
_ABOUT_THE_PREFIX = re.compile(r"\b(?:block|differs?|created|missing)\b")
_BETA_NAME = re.compile(r"[a-z]-20\d\d-?\d\d-?\d\d")
_NAMES_BETA = re.compile(r"beta", re.IGNORECASE)
_REFUSAL = re.compile(
    r"invalid[ _-](?!request)|unexpected|unknown|unrecogni[sz]ed|unsupported|not (?:supported|allowed|permitted)",
    re.IGNORECASE,
)


class Rejection(Struct, frozen=True, gc=False):
    """The 400 for a block that failed the prefix check."""

    path: str
    hint: str


def _text(body: bytes) -> str:
    return body[:MAX_ERROR_BYTES].decode(errors="replace")


def prefix_rejection(body: bytes) -> Rejection | None:
    before, found, after = _text(body).partition(_BOUND_ELSEWHERE)
    if not found:
        return None
    paths = _BLOCK_PATH.findall(before)
    sentences = (sentence for sentence in _SENTENCE_END.split(after)[1:4] if not _STANDING_ADVICE.search(sentence))
    hint = _HINT.match(next(sentences, ""))
    return Rejection(paths[-1] if paths else "", hint[0] if hint and _ABOUT_THE_PREFIX.search(hint[0]) else "")


def lacked_beta(body: bytes) -> bool:
    """Whether the API refused `block_binding` because the beta header didn't reach it."""
    return "block_binding: Extra inputs are not permitted" in _text(body)


def refuses_beta(body: bytes) -> bool:
    """Whether this 400 may be about our beta. One that names only the caller's betas is not."""
    text = _text(body)
    if _BOUND_ELSEWHERE in text or lacked_beta(body):
        return False
    if BETA in text:
        return True
    return bool(_NAMES_BETA.search(text) and _REFUSAL.search(text)) and not _BETA_NAME.search(text)
