"""What `run --proxy` prints when its command has ended. It goes to stderr, since stdout is the command's."""

import logging
import os
import sys
from collections import Counter

from prometheus_client import REGISTRY

from prefixwatch.cli.console import complain
from prefixwatch.taps.proxy.traffic import Traffic
from prefixwatch.telemetry import definitions as metric
from prefixwatch.text import count_of
from prefixwatch.wire.frameworks import framework_of, parse_framework

_FINDINGS_SHOWN = 5
_MAX_HELD_WARNINGS = 20
_CLOUD_SWITCHES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")


class Summary(logging.Handler):
    """Keeps the first log line of each finding. Warnings wait too, where they would garble a terminal."""

    def __init__(self) -> None:
        super().__init__()
        self._first_lines: dict[str, str] = {}
        self._times: Counter[str] = Counter()
        self._warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if finding := getattr(record, "prefixwatch_finding", None):
            self._first_lines.setdefault(finding, record.getMessage())
            self._times[finding] += 1
        elif not (sys.stderr and sys.stderr.isatty()):
            complain(record.getMessage())
        elif len(self._warnings) < _MAX_HELD_WARNINGS:
            self._warnings.append(record.getMessage())

    def print(self, traffic: Traffic) -> None:
        for warning in self._warnings:
            complain(warning)
        if not traffic.observed:
            complain(f"nothing was observed. {traffic.why_nothing()}{'' if traffic.unobserved else _hint()}")
            return
        verdicts, causes = _totals(metric.REQUESTS, "verdict"), _totals(metric.BREAKS_BY_CAUSE, "cause")
        judged = sum(verdicts[each] for each in ("clean", "mismatch", "predicted_clean", "predicted_mismatch"))
        complain(
            f"{count_of(verdicts.total(), 'request')} observed, of which {judged:,} replayed thinking and could be "
            f"judged: {count_of(causes.total(), 'break')}."
        )
        for finding, times in self._times.most_common(_FINDINGS_SHOWN):
            complain(f"  {count_of(times, 'time')}: {self._first_lines[finding]}")
        if len(self._times) > _FINDINGS_SHOWN:
            complain(f"  and {count_of(len(self._times) - _FINDINGS_SHOWN, 'more finding')}.")
        client, _ = parse_framework(framework_of(traffic.last_user_agent))
        if self._times and client and client.is_product:
            complain(f"Only the makers of {client.title} can change what it sends, unless a plugin or gateway does.")
        if traffic.unobserved.keys() - {"other_path"}:
            complain(f"not observed: {traffic.unobserved_in_words()}.")
        if self._times:
            complain("`prefixwatch report` has the details.")


def _hint() -> str:
    if switch := next((name for name in _CLOUD_SWITCHES if os.environ.get(name, "0") not in ("", "0")), None):
        return f" With {switch} set, Claude Code doesn't use ANTHROPIC_BASE_URL."
    return " The command made none, or doesn't take its base URL from ANTHROPIC_BASE_URL."


def _totals(name: str, label: str) -> Counter[str]:
    """This process's metrics cover exactly this run, where the store holds other traffic too."""
    totals: Counter[str] = Counter()
    for family in REGISTRY.collect():
        for sample in family.samples:
            if sample.name == name and sample.value:
                totals[sample.labels[label]] += int(sample.value)
    return totals
