"""Digests are integers below a 61-bit prime, so they fit a BIGINT and can be chained by arithmetic."""

from hashlib import blake2b

from msgspec import Raw
from xxhash import xxh3_64_intdigest, xxh3_128, xxh3_128_digest

PRIME = 2**61 - 1
# A sequence's digest is the polynomial of its items' digests at this point.
BASE = 0x0B5AD4ECEDA1CE2A
# xxhash gives up the GIL for longer input. Beside a busy application, winning it back takes 5 ms each time.
SLICE_BYTES = 60_000


def cache_key(data: bytes | Raw) -> int:
    """Identifies bytes within this process. It has no secret, so it is never stored."""
    return xxh3_64_intdigest(data if len(data) <= SLICE_BYTES else _in_slices(data))


def _in_slices(data: bytes | Raw) -> bytes:
    """The same as `xxh3_128_digest`."""
    state, view = xxh3_128(), memoryview(data)
    for start in range(0, len(view), SLICE_BYTES):
        state.update(view[start : start + SLICE_BYTES])
    return state.digest()


class KeyedHash:
    """Without the key, a digest can't be tested against a guess at the text."""

    def __init__(self, key: bytes) -> None:
        self._keyed = blake2b(key=blake2b(key).digest(), digest_size=8)
        self._keyed.update(b"prefixwatch")

    def __call__(self, data: bytes) -> int:
        keyed = self._keyed.copy()
        keyed.update(xxh3_128_digest(data) if len(data) <= SLICE_BYTES else _in_slices(data))
        return int.from_bytes(keyed.digest()) % PRIME
