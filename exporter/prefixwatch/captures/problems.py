"""What couldn't be read or was passed over. Each cause is named once, at its first place, with a count."""

import re
from collections import Counter
from typing import NamedTuple

import msgspec

from prefixwatch.captures.documents import Document
from prefixwatch.model.exchange import Position
from prefixwatch.text import count_of, label

MAX_MESSAGES = 10
ONE_REQUEST = (
    "One request can't show an edit, since there is nothing to compare it with. Add the earlier requests of its "
    "conversation, with their responses if you have them."
)

_BYTE_OFFSET = re.compile(r" \(byte (\d+)\)")
_DETAILS = re.compile(r"\d+|'[^' ]*'|(?<=isn't JSON).*")


class Problem(NamedTuple):
    message: str
    is_cut: bool = False
    """Something is missing, as at the end of a cut file, but a break that was found is still certain."""


class _Tally:
    def __init__(self) -> None:
        self._first: dict[object, Problem] = {}
        self._counts: Counter[object] = Counter()

    def add(self, at: Position, words: str, is_cut: bool, scope: str) -> None:
        cause = (scope, _DETAILS.sub("", words))
        place = f"{at.file}:{at.line}" if at.line else at.file
        self._first.setdefault(cause, Problem(f"{place}: {words}.", is_cut))
        self._counts[cause] += 1

    def listed(self) -> list[Problem]:
        problems = [
            Problem(f"{message} The same goes for {more:,} more." if more else message, is_cut)
            for cause, (message, is_cut) in self._first.items()
            for more in [self._counts[cause] - 1]
        ]
        if rest := problems[MAX_MESSAGES:]:
            last = rest[0]._replace(is_cut=all(problem.is_cut for problem in rest))
            others = f" {count_of(len(rest) - 1, 'other problem')} went unlisted." if rest[1:] else ""
            return [*problems[:MAX_MESSAGES], last._replace(message=last.message + others)]
        return problems


class Problems:
    def __init__(self) -> None:
        self._problems, self._notes = _Tally(), _Tally()
        self._other_targets: Counter[str] = Counter()
        self._other_files: list[str] = []

    def add(self, at: Position, words: str, *, is_cut: bool = False, per_file: bool = False) -> None:
        """Something that a break could have hidden in. With `per_file`, each file that has it is named."""
        self._problems.add(at, words, is_cut, at.file if per_file else "")

    def note(self, at: Position, words: str) -> None:
        self._notes.add(at, words, False, "")

    def pass_over_request(self, target: str) -> None:
        # A URL may hold credentials before its host, or in its query.
        self._other_targets[label(target.partition("?")[0].rpartition("@")[2])] += 1

    def pass_over_file(self, name: str) -> None:
        self._other_files.append(name)

    def listed(self) -> tuple[list[Problem], list[str]]:
        notes = [note.message for note in self._notes.listed()]
        if targets := self._other_targets:
            requests, example = count_of(targets.total(), "request"), targets.most_common(1)[0][0]
            notes.append(f"Passed over {requests} to other URLs or models, such as {example}.")
        if files := self._other_files:
            notes.append(f"Passed over {count_of(len(files), 'file')} holding no traffic, such as {files[0]}.")
        return self._problems.listed(), notes


class Fault(NamedTuple):
    line: int
    words: str
    is_cut: bool = False


def fault_in(document: Document, error: Exception) -> Fault:
    """Words for why a document couldn't be read."""
    line, words = document.line, str(error)
    if isinstance(error, RecursionError):
        words = "the JSON is nested too deeply"
    elif isinstance(error, UnicodeError):
        words = "the text isn't UTF-8"
    elif isinstance(error, msgspec.ValidationError | TypeError):
        words = f"this isn't a capture: {error}"
    elif isinstance(error, msgspec.DecodeError):
        if "truncated" in words and document.is_last:
            return Fault(line + document.data.rstrip().count(b"\n"), "the last line is cut off", is_cut=True)
        if offset := _BYTE_OFFSET.search(words):
            line += document.data.count(b"\n", 0, int(offset[1]))
        reason = _BYTE_OFFSET.sub("", words).removeprefix("JSON is malformed: ").lower()
        is_record = document.data.startswith(b'{"') and not document.data.rstrip().endswith(b"}")
        words = f"this isn't JSON: {'the line was cut short' if is_record or 'truncated' in words else reason}"
    return Fault(line, words)
