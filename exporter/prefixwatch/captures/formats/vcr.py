"""Cassettes from vcrpy and Ruby's VCR."""

from msgspec import Raw, json

from prefixwatch.captures.formats import lines


def read(entries: Raw) -> list[lines.Saved]:
    return [saved for entry in json.decode(entries, type=list[Raw]) for saved in lines.read(entry, is_incidental=True)]
