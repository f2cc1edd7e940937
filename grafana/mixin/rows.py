"""The dashboard's panels, row by row."""

from typing import Any

from grafana_foundation_sdk.builders import common

from mixin import config
from mixin.panels import bars, figure, lines, query
from mixin.promql import share
from mixin.queries import coverage, in_range, per_minute, verdict_share
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.telemetry import definitions as metric

_COVERAGE = "Of the requests that replay thinking, those that were judged, with a record of every block."


def _ranked(title: str, description: str, name: str, by: str, span: int = 8) -> Any:
    legend = ": ".join(f"{{{{{label}}}}}" for label in by.split(", "))
    return bars(title, description, f"sort_desc({in_range(name, by=by)} > 0)", legend, span)


def _headline() -> list[Any]:
    return [
        figure(
            "Conversations broken",
            "Of the conversations that replayed thinking, those in which an edit invalidated it, predictions included.",
            share(in_range(metric.BROKEN_CONVERSATIONS), in_range(metric.JUDGED_CONVERSATIONS)),
            "percentunit",
            config.MAX_BROKEN_SHARE,
        ),
        figure(
            "Mismatch rate",
            "Of the requests that replay thinking and that the API judged, those with a stale block.",
            verdict_share(in_range, "mismatch", "mismatch|clean"),
            "percentunit",
            config.MAX_BROKEN_SHARE,
        ),
        figure("Breaks", "Requests on which a block failed for the first time.", in_range(metric.BREAKS), "short"),
        figure("Rejected requests", "400s from the prefix check.", in_range(metric.REJECTED_REQUESTS), "short", 1),
        figure(
            "Thinking tokens lost",
            "An estimate, over every way of losing them.",
            in_range(metric.LOST_TOKENS),
            "short",
        ),
        figure(
            "Coverage",
            _COVERAGE,
            coverage(in_range),
            "percentunit",
        ),
    ]


def _rates() -> list[Any]:
    def by_each(title: str, description: str, part: str, whole: str) -> list[Any]:
        return [
            lines(
                f"{title} by {label}",
                description,
                "percentunit",
                query(verdict_share(per_minute, part, whole, label), f"{{{{{label}}}}}"),
            )
            for label in METRIC_DIMENSIONS
        ]

    dashed = common.LineStyle().fill("dash").dash([6, 4])
    reported = by_each("Mismatch rate", "By the API's verdict. A gap means no verdicts.", "mismatch", "mismatch|clean")
    predicted = by_each("Predicted rate", "Where the API gave no verdict.", "predicted_mismatch", "predicted_.*")
    counts = [
        bars(f"{title} by {label}", description, in_range(name, *matchers, by=label), f"{{{{{label}}}}}", span=4)
        for label in METRIC_DIMENSIONS
        for title, description, name, matchers in (
            ("Requests", "All requests in the range.", metric.REQUESTS, ()),
            ("Mismatches", "Requests in the range that the API failed.", metric.REQUESTS, ('verdict="mismatch"',)),
        )
    ]
    return reported + [panel.line_style(dashed) for panel in predicted] + counts


def _breaks() -> list[Any]:
    return [
        lines(
            "Breaks per minute, by outcome",
            "Each exemplar opens the trace of a breaking request.",
            "short",
            query(per_minute(metric.BREAKS, by="outcome"), "{{outcome}}", exemplars=True),
            span=12,
        ),
        lines(
            "Entries per minute, by type and reason",
            "input_transformations as the API listed them. Only prefix_binding_mismatch is an edit.",
            "short",
            query(per_minute(metric.TRANSFORMATIONS, by="transformation, reason"), "{{transformation}}: {{reason}}"),
            span=12,
        ),
        _ranked("Causes", "Breaks by their first invalidating edit.", metric.BREAKS_BY_CAUSE, "integration, cause"),
        bars(
            "Where the first failing block sits",
            "Breaks by message index, up to each bound. Index 1 points to the system prompt, the tools or truncation.",
            in_range(metric.FIRST_FAILING_MESSAGE, by="le"),
            "{{le}}",
            buckets=True,
        ),
        bars(
            "Turn of the first break",
            "Conversations by the turn on which they broke, up to each bound.",
            in_range(metric.FIRST_BREAK_TURN, by="le"),
            "{{le}}",
            buckets=True,
        ),
    ]


def _other_losses() -> list[Any]:
    return [
        figure(
            "Corrupted requests",
            "400s for a thinking block that didn't come back as it was received.",
            in_range(metric.CORRUPTED_REQUESTS),
            "short",
            1,
        ).height(8),
        lines(
            "Other findings per minute",
            "Latent edits, and thinking that was stripped, corrupted or dropped in routing. None is a mismatch.",
            "short",
            query(per_minute(metric.OCCURRENCES, by="kind"), "{{kind}}"),
            span=10,
        ),
        _ranked("Other findings", "Their occurrences, by cause.", metric.OCCURRENCES, "integration, kind, cause", 10),
        _ranked("Thinking tokens lost, by kind", "An estimate.", metric.LOST_TOKENS, "loss", 4),
        lines(
            "Wasted cache tokens per minute",
            "Tokens that were in the prompt cache, and were written again because of a finding.",
            "short",
            query(per_minute(metric.WASTED_CACHE_TOKENS, by="integration"), "{{integration}}"),
            span=10,
        ),
        _ranked("Wasted cache tokens", "The app prices them.", metric.WASTED_CACHE_TOKENS, "integration, cause", 10),
    ]


def _coverage() -> list[Any]:
    return [
        lines(
            "Requests per minute, by verdict",
            "`unknown` is traffic that can't be judged. It is in no rate.",
            "short",
            query(per_minute(metric.REQUESTS, by="verdict"), "{{verdict}}"),
        ),
        lines(
            "Coverage by integration",
            _COVERAGE,
            "percentunit",
            query(coverage(per_minute, "integration"), "{{integration}}"),
        ),
        lines(
            "Beta header arriving",
            "Responses that carried input_transformations, of those that should have.",
            "percentunit",
            query(
                share(
                    per_minute(metric.RESPONSES, 'array="present"', by="integration"),
                    per_minute(metric.RESPONSES, by="integration"),
                ),
                "{{integration}}",
            ),
        ),
    ]


def _exporter() -> list[Any]:
    delay = per_minute(metric.DELAY, by="le")
    return [
        lines(
            "Observations per minute",
            "Made and stored part only while the store is down or observations are dropped.",
            "short",
            query(per_minute(metric.OBSERVATIONS), "made"),
            query(per_minute(metric.STORED), "stored"),
            span=6,
        ),
        lines(
            "Problems per minute",
            "All of these should be zero. The runbook says what to do about each.",
            "short",
            query(per_minute(metric.OBSERVATIONS_DROPPED, by="reason"), "dropped: {{reason}}"),
            query(per_minute(metric.SKIPPED, by="reason"), "not analysed: {{reason}}"),
            query(per_minute(metric.STORE_ERRORS), "store errors"),
            query(per_minute(metric.PROXY_TURNED_AWAY), "turned away by the proxy"),
            span=6,
        ),
        lines(
            "Delay",
            "From a response to its observation.",
            "s",
            query(f"histogram_quantile(0.95, {delay})", "95th percentile"),
            span=6,
        ),
        lines(
            "Passing the proxy unobserved, per minute",
            "Requests that the proxy forwarded but can't judge, such as those to /v1/chat/completions.",
            "short",
            query(per_minute(metric.PROXY_UNOBSERVED, by="reason"), "{{reason}}"),
            span=6,
        ),
    ]


ROWS = {
    "In this range": _headline,
    "Rates": _rates,
    "Breaks": _breaks,
    "Other losses, and the prompt cache": _other_losses,
    "Coverage": _coverage,
    "prefixwatch itself": _exporter,
}
