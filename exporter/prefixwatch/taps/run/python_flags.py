"""Finds the flags with which Python skips PYTHONPATH or `sitecustomize`, and so our start-up hook."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

_PYTHON = re.compile(r"(?:python|pypy|py)[\d.]*[dtw]?(?:\.exe)?", re.IGNORECASE)
# Flags that take no value, and then perhaps one that takes the rest of the word, or the next word.
_FLAGS = re.compile(r"-(?P<plain>[^-cmWX]*)(?:(?P<with_value>[cmWX])(?P<value>.*))?", re.DOTALL)
_MAX_SHEBANG_BYTES = 512


def skipping_flag(program: str, words: Sequence[str]) -> str:
    """Of the command itself, if it is Python or a script that names Python in its first line."""
    if _is_python(words[0]):
        return _among(words[1:])
    with suppress(OSError), Path(program).open("rb") as file:
        if (line := file.readline(_MAX_SHEBANG_BYTES)).startswith(b"#!"):
            return skipping_flag_within(line[2:].decode(errors="replace").split())
    return ""


def skipping_flag_within(words: Sequence[str]) -> str:
    """Of a Python that is named anywhere, as in `env python -I`. That word may not be a program at all."""
    return next((_among(words[index + 1 :]) for index, word in enumerate(words) if _is_python(word)), "")


def _is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(Path(word).name))


def _among(arguments: Sequence[str]) -> str:
    """Python's own flags end at the script, or at `-c` or `-m`."""
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--check-hash-based-pycs":
            next(remaining, None)
            continue
        flags = _FLAGS.fullmatch(argument)
        if flags is None or argument == "-":
            break
        if found := re.search("[IES]", flags["plain"]):
            return f"-{found[0]}"
        if flags["with_value"] in ("c", "m"):
            break
        if flags["with_value"] and not flags["value"]:
            next(remaining, None)
    return ""
