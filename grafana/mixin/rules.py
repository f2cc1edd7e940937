"""Recording rules, named level:metric:operation, and the alerts built on them."""

from typing import Any

from mixin import config
from mixin.dashboard import UID
from mixin.promql import Window, counted, select, share, total
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry import definitions as metric
from prefixwatch.telemetry.cardinality import OVERFLOW
from prefixwatch.telemetry.runbook import APP_URL, GRAFANA_URL, RUNBOOK_URL

_SERIES = ", ".join(METRIC_DIMENSIONS)
_SHORT, _LONG = config.WINDOW, config.CONVERSATION_WINDOW
_COUNTS: list[dict[str, str]] = []


def _recorded(level: str, name: str, by: str, window: str = _SHORT) -> str:
    """Add a rule that counts a metric's events in a window, and return its name."""
    record = f"{level}:{name.removesuffix('_total')}:increase{window}"
    _COUNTS.append({"record": record, "expr": counted(name, Window.of(window), by)})
    return record


_REQUESTS = _recorded("series_verdict", metric.REQUESTS, f"{_SERIES}, verdict")
_REJECTED = _recorded("series", metric.REJECTED_REQUESTS, _SERIES)
_CORRUPTED = _recorded("integration", metric.CORRUPTED_REQUESTS, "integration")
_CAUSES = _recorded("integration_cause", metric.BREAKS_BY_CAUSE, "integration, cause")
_FAILED = _recorded("integration_kind_cause", metric.FAILED_REQUESTS, "integration, kind, cause")
_ESCALATED = _recorded("integration", metric.ESCALATIONS, "integration")
_RESPONSES = _recorded("integration_array", metric.RESPONSES, "integration, array")
_JUDGED = _recorded("integration", metric.JUDGED_CONVERSATIONS, "integration", _LONG)
_BROKEN = _recorded("integration", metric.BROKEN_CONVERSATIONS, "integration", _LONG)
_OBSERVED = _recorded("instance", metric.OBSERVATIONS, "job, instance")
_DROPPED = _recorded("instance", metric.OBSERVATIONS_DROPPED, "job, instance")
_TURNED_AWAY = _recorded("instance", metric.PROXY_TURNED_AWAY, "job, instance")
_UPTIME = "job:prefixwatch_uptime_seconds:max"

# Templates of the links to the app. The app has the real names of the integrations that metrics call `__other__`.
_FINDINGS = (
    f'{APP_URL}/findings?from={config.CAUSE_LOOKBACK}{{{{ if ne $labels.integration "{OVERFLOW}" }}}}'
    "&integration={{ $labels.integration | urlquery }}{{ end }}"
)
_FINDINGS_OF_CAUSE = _FINDINGS + "&cause={{ $labels.cause | urlquery }}"


def _findings_of_causes(record: str, *matchers: str) -> str:
    """For an alert with no cause of its own: the integration's causes that this rule counted lately."""
    recent = f"max_over_time({select(record, 'integration=%q', *matchers)}[{_LONG}]) > 0"
    return (
        f"{_FINDINGS}&kind=edit{{{{ range printf `{recent}` $labels.integration"
        ' | query | sortByLabel "cause" }}&cause={{ .Labels.cause | urlquery }}{{ end }}'
    )


def _requests(verdicts: str, by: str = _SERIES) -> str:
    return total(select(_REQUESTS, f'verdict=~"{verdicts}"'), by)


def recording_rules() -> dict[str, Any]:
    rules = [
        *_COUNTS,
        {"record": _UPTIME, "expr": f"max by (job) (time() - {metric.START_TIME})"},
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


def _dashboard_url(label: str) -> str:
    """A name with a quote or a dollar sign is no filter, since Grafana would let it change the queries."""
    return (
        f'{GRAFANA_URL}/d/{UID}?from=now-6h&to=now{{{{ if not (match `["$]` $labels.{label}) }}}}'
        f"&var-{label}={{{{ $labels.{label} | urlquery }}}}{{{{ end }}}}"
    )


def _alert(name: str, severity: str, wait: str, expression: str, summary: str, link: str = "") -> dict[str, Any]:
    """An alert with a link to the app is about an integration, and any other is about a job."""
    annotations = {
        "summary": summary,
        "runbook_url": f"{RUNBOOK_URL}#{name.lower()}",
        "dashboard_url": _dashboard_url("integration" if link else "job"),
    }
    return {
        "alert": name,
        "expr": expression,
        "for": wait,
        "labels": {"severity": severity},
        "annotations": annotations | ({"app_url": link} if link else {}),
    }


def alerts() -> dict[str, Any]:
    rejected, responses = total(_REJECTED, "integration"), total(_RESPONSES, "integration")
    missing = total(select(_RESPONSES, 'array="missing"'), "integration")
    causes = select(_CAUSES, 'cause!="unobserved"')
    longest_run = f"max_over_time({_UPTIME}[1d])"
    rules = [
        _alert(
            "PrefixwatchRequestsRejected",
            "critical",
            "2m",
            f"{share(rejected, _requests('mismatch|clean', 'integration'))} > {config.MAX_REJECTED_SHARE}"
            f" and {rejected} >= {config.MIN_REJECTED_REQUESTS}",
            "The API is rejecting {{ $value | humanizePercentage }} of {{ $labels.integration }}'s replaying requests.",
            _findings_of_causes(_FAILED, 'kind="edit"'),
        ),
        _alert(
            "PrefixwatchThinkingCorrupted",
            "critical",
            "2m",
            f"{share(_CORRUPTED, total(_REQUESTS, 'integration'))} > {config.MAX_REJECTED_SHARE}"
            f" and {_CORRUPTED} >= {config.MIN_REJECTED_REQUESTS}",
            "{{ $value | humanizePercentage }} of {{ $labels.integration }}'s requests fail on corrupted thinking.",
            f"{_FINDINGS}&kind=corrupted",
        ),
        _alert(
            "PrefixwatchConversationsBreaking",
            "warning",
            "10m",
            f"{share(_BROKEN, _JUDGED)} > {config.MAX_BROKEN_SHARE} and {_JUDGED} >= {config.MIN_CONVERSATIONS}",
            "{{ $value | humanizePercentage }} of {{ $labels.integration }}'s judged conversations are breaking.",
            _findings_of_causes(_CAUSES),
        ),
        _alert(
            "PrefixwatchBreaksEscalating",
            "warning",
            "2m",
            f"{_ESCALATED} >= {config.MIN_REJECTED_REQUESTS}",
            "The API now rejects or drops thinking from {{ $labels.integration }} that it had allowed.",
            f"{_FINDINGS}&kind=edit",
        ),
        _alert(
            "PrefixwatchNewCause",
            "info",
            "0m",
            f"{causes} > 0 unless max_over_time({causes}[{config.CAUSE_LOOKBACK}] offset {_SHORT}) > 0",
            "{{ $labels.integration }} has begun to break its history: {{ $labels.cause }}.",
            f"{_FINDINGS_OF_CAUSE}&kind=edit",
        ),
        _alert(
            "PrefixwatchHeaderNotArriving",
            "warning",
            "15m",
            f"{share(missing, responses)} > {config.MAX_HEADER_MISSING_SHARE}"
            f" and {responses} >= {config.MIN_RESPONSES}",
            "{{ $labels.integration }}'s beta header isn't reaching the API, so its verdicts are predictions.",
            _FINDINGS,
        ),
        _alert(
            "PrefixwatchSilent",
            "warning",
            "15m",
            f"({longest_run} > {config.SCRAPED_SERVICE_SECONDS} and on (job) up\n"
            f" or {longest_run} > {config.ANY_SERVICE_SECONDS})\nunless {_UPTIME}",
            "No process of {{ $labels.job }} is reporting, so its breaks would go unseen.",
        ),
        _alert(
            "PrefixwatchObservationsDropped",
            "warning",
            "5m",
            f"{share(_DROPPED, _OBSERVED)} > {config.MAX_DROPPED_SHARE} and {_OBSERVED} >= {config.MIN_OBSERVATIONS}",
            "{{ $labels.instance }} is dropping {{ $value | humanizePercentage }} of its observations.",
        ),
        _alert(
            "PrefixwatchProxyTurningAway",
            "critical",
            "0m",
            f"{_TURNED_AWAY} > 0",
            "The proxy at {{ $labels.instance }} is out of open files, and is turning clients away.",
        ),
    ]
    return {"name": "prefixwatch.alerts", "rules": rules}
