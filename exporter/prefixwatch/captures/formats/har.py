"""HAR files, from a browser or mitmproxy."""

from msgspec import Raw, json

from prefixwatch.captures.formats import lines, vcr


def read(log: Raw) -> list[lines.Saved]:
    return vcr.read(json.decode(log, type=dict[str, Raw]).get("entries", Raw(b"null")))
