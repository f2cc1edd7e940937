"""Undoes a response's `Content-Encoding`."""

from contextlib import suppress

from prefixwatch.wire.exchange import MAX_BODY_BYTES


def decompressed(body: bytes, encoding: bytes | None) -> bytes:
    """As much as can be decoded of a body that may be cut short, up to `MAX_BODY_BYTES`."""
    if not encoding:
        return body
    import httpx2  # Slow to load, and `check` rarely needs it.

    response = httpx2.Response(200, headers=[(b"content-encoding", encoding)], stream=httpx2.ByteStream(body))
    content = bytearray()
    with suppress(httpx2.DecodingError):
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_BODY_BYTES:
                break
    return bytes(content)
