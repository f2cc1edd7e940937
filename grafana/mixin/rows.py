"""The collapsed rows under the first screen."""

from typing import Any

from mixin import config
from mixin.first_screen import COVERAGE, coverage, requests
from mixin.panels import causes, histogram, lines, query, ranking, shares, stacked, with_model_colours
from mixin.promql import RANGE, RATE_INTERVAL, counted, filtered, increase, share, total
from prefixwatch.telemetry import definitions as metric

# A pushed metric has one sample a minute, and a query's least step is what Grafana takes for the scrape interval.
_LEAST_STEP = "1m"


def _per_minute(name: str, legend: str, by: str = "") -> Any:
    return query(f"60 * {total(f'rate({filtered(name)}[$__rate_interval])', by)}", legend).interval(_LEAST_STEP)


def _rare_per_minute(name: str, legend: str, by: str = "") -> Any:
    events = counted(filtered(name), RATE_INTERVAL, by)
    return query(f"{events} * 60000 / $__rate_interval_ms", legend).interval(_LEAST_STEP)


def _share(part: str, whole: str, by: str = "integration") -> Any:
    ratio = share(increase(part, "$window", by), increase(whole, "$window", by), config.MIN_CHART_REQUESTS)
    return query(ratio, f"{{{{{by}}}}}")


def _breaks() -> list[Any]:
    return [
        stacked(
            "Breaks per minute, by outcome",
            "`later` is thinking that an earlier break only put at risk. An exemplar opens a breaking conversation.",
            _rare_per_minute(metric.BREAKS, "{{outcome}}", "outcome").exemplar(True),
            _rare_per_minute(metric.ESCALATIONS, "{{outcome}} later", "outcome"),
        ),
        shares(
            "Conversations broken, by integration",
            "Those that broke in the window, over those first judged in it. The line is the alert's threshold.",
            _share(filtered(metric.BROKEN_CONVERSATIONS), filtered(metric.JUDGED_CONVERSATIONS)),
            limit=config.MAX_BROKEN_SHARE,
        ),
        stacked(
            "Thinking tokens lost or at risk, per minute",
            "An estimate. Tokens that were at risk count again when they are lost.",
            _rare_per_minute(metric.LOST_TOKENS, "{{loss}}", "loss"),
            _rare_per_minute(metric.AT_RISK_TOKENS, "at risk"),
        ),
        lines(
            "input_transformations per minute",
            "Entries as the API listed them. Only prefix_binding_mismatch is an edit.",
            "short",
            _per_minute(metric.TRANSFORMATIONS, "{{transformation}}: {{reason}}", "transformation, reason"),
        ),
        histogram(
            "Message of the first failing block",
            "Breaks by message index, up to each bound. Index 1 points to the system prompt, the tools or truncation.",
            counted(filtered(metric.FIRST_FAILING_MESSAGE), RANGE, "le"),
        ),
        histogram(
            "Turn of the first break",
            "Conversations by the turn on which they broke, up to each bound.",
            counted(filtered(metric.FIRST_BREAK_TURN), RANGE, "le"),
        ),
    ]


def _traffic() -> list[Any]:
    by = "integration, model, account"
    return [
        stacked(
            "Requests per minute, by verdict",
            "`unknown` is traffic that can't be judged. It is in no rate.",
            _per_minute(metric.REQUESTS, "{{verdict}}", "verdict"),
        ),
        shares(
            "Coverage by integration",
            COVERAGE,
            query(coverage("$window", "integration", config.MIN_CHART_REQUESTS), "{{integration}}"),
            low_is_bad=True,
        ),
        shares(
            "Beta header not arriving, by integration",
            "Responses without input_transformations, of those that should have it. The line is the alert's threshold.",
            _share(filtered(metric.RESPONSES, 'array="missing"'), filtered(metric.RESPONSES)),
            limit=config.MAX_HEADER_MISSING_SHARE,
        ),
        ranking(
            "Requests",
            "All traffic in the range.",
            {label: label.capitalize() for label in by.split(", ")},
            {
                "Mismatches": requests("mismatch", RANGE.duration, by),
                "Predicted": requests("predicted_mismatch", RANGE.duration, by),
                "Requests": increase(filtered(metric.REQUESTS), RANGE.duration, by),
            },
        ),
    ]


def _hit_rate(by: str) -> Any:
    hits = _share(filtered(metric.INPUT_TOKENS, 'cache="read"'), filtered(metric.INPUT_TOKENS), by)
    return shares(f"Cache hit rate by {by}", "Tokens read from the cache, of all input.", hits, low_is_bad=True)


def _cache() -> list[Any]:
    wasted = counted(filtered(metric.WASTED_CACHE_TOKENS), RANGE, "integration, cause")
    return [
        with_model_colours(_hit_rate("model")),
        _hit_rate("account"),
        _hit_rate("integration"),
        causes("Wasted cache tokens", "Tokens that were paid for again because of a finding.", {"Tokens": wasted})
        .height(6)
        .no_value("No waste reported"),
        lines(
            "Wasted cache tokens per minute",
            "Tokens that were paid for again, with and without a finding that explains it.",
            "short",
            _per_minute(metric.WASTED_CACHE_TOKENS, "in a finding"),
            _per_minute(metric.UNATTRIBUTED_CACHE_TOKENS, "in no finding"),
        )
        .span(24)
        .height(6),
    ]


def _exporter() -> list[Any]:
    return [
        lines(
            "Processes reporting, by job",
            "A process reports whether or not it has traffic.",
            "short",
            query(f"count by (job) ({filtered(metric.START_TIME)})", "{{job}}"),
        ).decimals(0),
        lines(
            "Problems per minute",
            "All should be zero, but for requests that the proxy can't judge, such as those to /v1/chat/completions.",
            "short",
            _per_minute(metric.OBSERVATIONS_DROPPED, "dropped: {{reason}}", "reason"),
            _per_minute(metric.STORE_ERRORS, "store errors"),
            _per_minute(metric.SKIPPED, "not analysed"),
            _per_minute(metric.PROXY_UNOBSERVED, "passed the proxy"),
            _per_minute(metric.PROXY_TURNED_AWAY, "turned away"),
        ),
        lines(
            "Delay",
            "From a response to its observation.",
            "s",
            query(f"histogram_quantile(0.95, {increase(filtered(metric.DELAY), '$window', 'le')})", "95th percentile"),
        ),
    ]


ROWS = {
    "Breaks and lost thinking": _breaks,
    "Traffic and coverage": _traffic,
    "Prompt cache": _cache,
    "prefixwatch itself": _exporter,
}
