"""Undoes a response's `Content-Encoding`."""

from contextlib import suppress

from msgspec import Raw

from prefixwatch.model.exchange import MAX_BODY_BYTES


def decompressed(body: bytes | Raw, encoding: str, limit: int = MAX_BODY_BYTES) -> bytes:
    """As much as can be decoded of a body that may be cut short, stopping once it is past the limit."""
    if not encoding:
        return bytes(body)
    import httpx2  # Slow to load, and `check` rarely needs it.

    response = httpx2.Response(200, headers={"content-encoding": encoding}, stream=httpx2.ByteStream(bytes(body)))
    content = bytearray()
    with suppress(httpx2.DecodingError):
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > limit:
                break
    return bytes(content)
