"""One reader for each format. To add one, write a module with `read`, and give its top-level key a line here."""

from msgspec import Raw
from msgspec.json import Decoder

from prefixwatch.captures.formats import har, lines, vcr
from prefixwatch.wire.jsonio import decode

_READERS = {"log": har.read, "interactions": vcr.read, "http_interactions": vcr.read}
_FIELDS = Decoder(dict[str, Raw])


def read_document(data: bytes) -> list[lines.Saved]:
    fields = decode(_FIELDS, data)
    key = next((key for key in _READERS if key in fields), None)
    return _READERS[key](fields[key]) if key else lines.read(data)
