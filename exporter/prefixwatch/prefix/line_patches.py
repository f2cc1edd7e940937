"""Keeps a system block's line digests as a patch on a recent block's, so that a clock in a long prompt costs little."""

from collections import deque

from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import LinePatch
from prefixwatch.prefix.fingerprints import LineDigests
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.line_changes import shared_rows
from prefixwatch.prefix.line_digests import ROW

_MIN_ROWS = 32
_MAX_PIECES = 16
_MAX_BASES = 16


class LinePatcher:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._bases: deque[tuple[int, LineDigests]] = deque(maxlen=_MAX_BASES)

    def put(self, digest: int, lines: LineDigests) -> None:
        """`digest` is that of the block."""
        self._ledger.put(keys.line_digests(digest), self._shortest(digest, lines))

    def _shortest(self, digest: int, lines: LineDigests) -> LineDigests | LinePatch:
        if len(lines.rows) < _MIN_ROWS * ROW.size:
            return lines
        for key, base in self._bases:
            if pieces := _pieces(base.rows, lines.rows):
                self._ledger.keep(key, base)
                return LinePatch(key, pieces)
        # A base has a key of its own, since another process may have stored a patch under the block's.
        self._bases.appendleft((keys.line_base(digest), lines))
        return lines


def line_digests_of(digest: int, ledger: Ledger) -> LineDigests | None:
    """Those of the system block or tool with this digest. None if they are gone."""
    key = keys.line_digests(digest)
    lines = ledger.get(key, LineDigests)
    if (patch := ledger.peek(key, LinePatch)) and (base := ledger.get(patch.base, LineDigests)):
        return LineDigests(
            b"".join([each if isinstance(each, bytes) else base.rows[slice(*each)] for each in patch.pieces])
        )
    return lines


def _pieces(base: bytes, rows: bytes) -> tuple[bytes | tuple[int, int], ...] | None:
    """None if it takes too many."""
    pieces: list[bytes | tuple[int, int]] = []
    while rows and len(pieces) < _MAX_PIECES:
        start = base.find(rows[: ROW.size])
        size = ROW.size if start < 0 else shared_rows(base[start:], rows) * ROW.size
        pieces.append(rows[:size] if start < 0 else (start, start + size))
        rows = rows[size:]
    return None if rows else tuple(pieces)
