"""Makes text from traffic safe to keep and to print."""

MAX_LABEL_LENGTH = 200


def printable(text: str) -> str:
    """Spell out control characters and lone surrogates, so that no terminal, log or database acts on them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def label(value: object) -> str:
    if type(value) is str and len(value) <= MAX_LABEL_LENGTH and value.isprintable():
        return value
    text = printable(str(value)[: MAX_LABEL_LENGTH + 1])
    return text if len(text) <= MAX_LABEL_LENGTH else text[: MAX_LABEL_LENGTH - 1] + "…"


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
