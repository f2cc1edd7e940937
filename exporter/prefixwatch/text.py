"""Makes text from traffic safe to keep and to print."""

MAX_LABEL_BYTES = 256


def printable(text: str) -> str:
    """Spell out control characters and lone surrogates, so that no terminal, log or database acts on them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def label(value: object) -> str:
    """Printable, and short enough in bytes for six of them to be a key in PostgreSQL."""
    if type(value) is str and len(value) <= MAX_LABEL_BYTES and value.isascii() and value.isprintable():
        return value
    data = printable(str(value)[: MAX_LABEL_BYTES + 1]).encode()
    return data.decode() if len(data) <= MAX_LABEL_BYTES else data[: MAX_LABEL_BYTES - 3].decode(errors="ignore") + "…"


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ss") else "s")
