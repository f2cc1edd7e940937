"""Turns a YAML cassette into JSON. Nothing is ever constructed from a tag."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml

# Only JSON's own spellings. YAML 1.1 would also convert `no`, `12:30` and dates, which newer writers leave unquoted.
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,18})")
_FLOAT = re.compile(r"-?[0-9]+(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[eE]-[0-9]+)")
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_MAX_DEPTH = 200


class YamlError(ValueError):
    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


def as_json(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each document, with the line that it starts on, counted from 0."""
    events = yaml.parse(data, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    builder = _Builder(events, budget=len(data) * 8)
    try:
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent) and (value := builder.value(next(events), 0)) is not None:
                yield _line(event), msgspec.json.encode(value)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise YamlError(getattr(error, "problem", None) or type(error).__name__, mark.line if mark else 0) from None


class _Builder:
    """Builds values from the parser's events, which is several times as fast as PyYAML's own constructor."""

    def __init__(self, events: Iterator[yaml.Event], budget: int) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self._budget = budget
        """Stops aliases that refer to one another from growing without end."""

    def value(self, event: Any, depth: int) -> Any:
        kind, before = type(event), self._size
        self._size += 1
        if kind is yaml.AliasEvent:
            value, size = self._anchors.get(event.anchor, (None, 0))
            self._size += size
            if self._size > self._budget:
                raise YamlError("its aliases expand too far", _line(event))
            return value
        if depth > _MAX_DEPTH:
            raise YamlError("it is nested too deeply", _line(event))
        if kind is yaml.ScalarEvent:
            value = _scalar(event)
            self._size += len(event.value)
        elif kind is yaml.SequenceStartEvent:
            value = [self.value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = {
                str(self.value(key, depth + 1)): self.value(next(self._events), depth + 1)
                for key in self._until(yaml.MappingEndEvent)
            }
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _until(self, end: type) -> Iterator[yaml.Event]:
        while type(event := next(self._events)) is not end:
            yield event


def _scalar(event: Any) -> Any:
    text = event.value
    if event.tag and event.tag.endswith("binary"):  # Ruby writes `!binary`.
        try:
            return {"base64_string": base64.b64decode(text)}
        except ValueError:
            raise YamlError("its binary data isn't base64", _line(event)) from None
    if event.style or event.tag:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _CONSTANTS.get(text, text)


def _line(event: yaml.Event) -> int:
    return event.start_mark.line if event.start_mark else 0
