"""Digests are integers below a 61-bit prime, so they fit a BIGINT and can be chained by arithmetic."""

from hashlib import blake2b

from xxhash import xxh3_128_digest

PRIME = 2**61 - 1
# A sequence's digest is the polynomial of its items' digests at this point.
BASE = 0x0B5AD4ECEDA1CE2A


class KeyedHash:
    """Without the key, a digest can't be tested against a guess at the text."""

    def __init__(self, key: bytes) -> None:
        self._keyed = blake2b(key=blake2b(key).digest(), digest_size=8)
        self._keyed.update(b"prefixwatch")

    def __call__(self, data: bytes) -> int:
        keyed = self._keyed.copy()
        keyed.update(xxh3_128_digest(data))
        return int.from_bytes(keyed.digest()) % PRIME
