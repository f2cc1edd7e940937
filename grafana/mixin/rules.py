"""Recording rules, named level:metric:operation, and the alerts built on them."""

from typing import Any

from mixin import config
from mixin.promql import counted, select, share, total
from prefixwatch.telemetry import definitions as metric

_SERIES = "model, account, integration"
_SHORT, _LONG = config.WINDOW, config.CONVERSATION_WINDOW


def _name(level: str, name: str, window: str) -> str:
    return f"{level}:{name.removesuffix('_total')}:increase{window}"


def _record(level: str, name: str, by: str, window: str) -> dict[str, str]:
    return {"record": _name(level, name, window), "expr": total(counted(name, window), by)}


_REQUESTS = _name("series_verdict", metric.REQUESTS, _SHORT)
_REJECTED = _name("series", metric.REJECTED_REQUESTS, _SHORT)
_CAUSES = _name("integration_cause", metric.BREAKS_BY_CAUSE, _SHORT)
_RESPONSES = _name("integration_array", metric.RESPONSES, _SHORT)
_CONVERSATIONS = _name("integration", metric.CONVERSATIONS, _LONG)
_BROKEN = _name("integration", metric.BROKEN_CONVERSATIONS, _LONG)
_OBSERVED = _name("instance", metric.OBSERVATIONS, _SHORT)
_DROPPED = _name("instance", metric.OBSERVATIONS_DROPPED, _SHORT)


def _requests(verdicts: str, by: str = _SERIES) -> str:
    return total(select(_REQUESTS, f'verdict=~"{verdicts}"'), by)


def recording_rules() -> dict[str, Any]:
    rules = [
        _record("series_verdict", metric.REQUESTS, f"{_SERIES}, verdict", _SHORT),
        _record("series", metric.REJECTED_REQUESTS, _SERIES, _SHORT),
        _record("integration_cause", metric.BREAKS_BY_CAUSE, "integration, cause", _SHORT),
        _record("integration_array", metric.RESPONSES, "integration, array", _SHORT),
        _record("integration", metric.CONVERSATIONS, "integration", _LONG),
        _record("integration", metric.BROKEN_CONVERSATIONS, "integration", _LONG),
        _record("instance", metric.OBSERVATIONS, "job, instance", _SHORT),
        _record("instance", metric.OBSERVATIONS_DROPPED, "job, instance", _SHORT),
        {
            "record": f"series:prefixwatch_mismatch:ratio{_SHORT}",
            "expr": share(_requests("mismatch"), _requests("mismatch|clean")),
        },
        {
            "record": f"series:prefixwatch_predicted_mismatch:ratio{_SHORT}",
            "expr": share(_requests("predicted_mismatch"), _requests("predicted_mismatch|predicted_clean")),
        },
    ]
    return {"name": "prefixwatch.rules", "rules": rules}


def _alert(name: str, severity: str, wait: str, expression: str, summary: str) -> dict[str, Any]:
    annotations = {"summary": summary, "runbook_url": f"{config.RUNBOOK}#{name.lower()}"}
    return {
        "alert": name,
        "expr": expression,
        "for": wait,
        "labels": {"severity": severity},
        "annotations": annotations,
    }


def alerts() -> dict[str, Any]:
    rejected, responses = total(_REJECTED, "integration"), total(_RESPONSES, "integration")
    missing = total(select(_RESPONSES, 'array="missing"'), "integration")
    causes = select(_CAUSES, 'cause!="unobserved"')
    rules = [
        _alert(
            "PrefixwatchRequestsRejected",
            "critical",
            "2m",
            f"{share(rejected, _requests('mismatch|clean', 'integration'))} > {config.MAX_REJECTED_SHARE}"
            f" and {rejected} >= {config.MIN_REJECTED_REQUESTS}",
            "The API is rejecting {{ $value | humanizePercentage }} of {{ $labels.integration }}'s replaying requests.",
        ),
        _alert(
            "PrefixwatchConversationsBreaking",
            "warning",
            "10m",
            f"{share(_BROKEN, _CONVERSATIONS)} > {config.MAX_BROKEN_SHARE}"
            f" and {_CONVERSATIONS} >= {config.MIN_CONVERSATIONS}",
            "{{ $value | humanizePercentage }} of {{ $labels.integration }}'s conversations are breaking.",
        ),
        _alert(
            "PrefixwatchNewCause",
            "info",
            "0m",
            f"{causes} > 0 unless max_over_time({causes}[{config.NEW_CAUSE_LOOKBACK}] offset {_SHORT}) > 0",
            "{{ $labels.integration }} has begun to break its history: {{ $labels.cause }}.",
        ),
        _alert(
            "PrefixwatchHeaderNotArriving",
            "warning",
            "15m",
            f"{share(missing, responses)} > {config.MAX_HEADER_MISSING_SHARE}"
            f" and {responses} >= {config.MIN_RESPONSES}",
            "{{ $labels.integration }}'s beta header isn't reaching the API, so its verdicts are predictions.",
        ),
        _alert(
            "PrefixwatchObservationsDropped",
            "warning",
            "5m",
            f"{share(_DROPPED, _OBSERVED)} > {config.MAX_DROPPED_SHARE} and {_OBSERVED} >= {config.MIN_OBSERVATIONS}",
            "{{ $labels.instance }} is dropping {{ $value | humanizePercentage }} of its observations.",
        ),
    ]
    return {"name": "prefixwatch.alerts", "rules": rules}
