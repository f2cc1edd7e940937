"""What is seen without scrolling: whether anything is breaking, who, since when, and why."""

from typing import Any

from mixin import config
from mixin.panels import (
    GREY,
    REPORTING,
    causes,
    count_figure,
    figure,
    query,
    setting,
    share_figure,
    shares,
    steps,
    with_model_colours,
)
from mixin.promql import RANGE, counted, filtered, increase, share
from prefixwatch.telemetry import definitions as metric

COVERAGE = "Of the requests that replay thinking, those that were judged, with a record of every block."


def requests(verdicts: str, duration: str, by: str = "") -> str:
    return increase(filtered(metric.REQUESTS, f'verdict=~"{verdicts}"'), duration, by)


def coverage(duration: str, by: str = "", least: int = 0) -> str:
    unrecorded = increase(filtered(metric.UNRECORDED_REQUESTS), duration, by)
    judged, replaying = (requests(f".*clean|.*mismatch{more}", duration, by) for more in ("", "|unknown"))
    return share(f"({judged}\n - {unrecorded})", replaying, least)


def _events(name: str, *matchers: str, by: str = "") -> str:
    return counted(filtered(name, *matchers), RANGE, by)


def _or_none(count: str) -> str:
    """Zero only while a process reports, so that silence reads "No data"."""
    return f"({count} > 0\n or 0 * {REPORTING})"


def _or_unjudged(part: str, whole: str) -> str:
    return f"{share(_or_none(part), whole)}\nor -{REPORTING}"


def _headline() -> list[Any]:
    span = RANGE.duration
    broken, judged = (
        increase(filtered(each), span) for each in (metric.BROKEN_CONVERSATIONS, metric.JUDGED_CONVERSATIONS)
    )
    # The base colour is that of "No data". Any mismatch at all is orange.
    bad_share = steps(GREY, {0: "green", 1e-9: "orange", config.MAX_BROKEN_SHARE: "red"})
    started = filtered(metric.START_TIME)
    return [
        share_figure(
            "Conversations broken",
            "Of the conversations that replayed thinking, those in which an edit invalidated it, predictions included.",
            "None judged",
            query(_or_unjudged(broken, judged)),
        ).thresholds(bad_share),
        share_figure(
            "Mismatch rate",
            "Of the requests that replay thinking, those with a stale block. Where the API gives no verdict, "
            "prefixwatch predicts one.",
            "No API verdict",
            query(_or_unjudged(requests("mismatch", span), requests("mismatch|clean", span)), "API"),
            query(share(_or_none(requests("predicted_mismatch", span)), requests("predicted_.*", span)), "Predicted"),
        ).thresholds(bad_share),
        count_figure(
            "Breaks",
            "Requests on which a block failed for the first time, predictions included.",
            "orange",
            query(_or_none(_events(metric.BREAKS))),
        ).decimals(0),
        count_figure(
            "Failed requests",
            "400s for an edited history, and for a corrupted block.",
            "red",
            query(_or_none(_events(metric.REJECTED_REQUESTS)), "Edited"),
            query(f"{_events(metric.CORRUPTED_REQUESTS)} > 0", "Corrupted"),
        ).decimals(0),
        count_figure(
            "Thinking tokens",
            "Lost in any way, and at risk wherever the check becomes enforced.",
            "orange",
            query(_or_none(_events(metric.LOST_TOKENS)), "Lost"),
            query(_or_none(_events(metric.AT_RISK_TOKENS)), "At risk"),
        ).unit("short"),
        share_figure("Coverage", COVERAGE, "No replays", query(f"{coverage(span)}\nand {REPORTING}\nor -{REPORTING}"))
        .span(3)
        .thresholds(steps(GREY, {0: "orange", config.MIN_COVERAGE: "green"})),
        figure(
            "Processes reporting",
            "Those that report at the end of the range. A silent one reported earlier in it, and is still a target.",
            query(f"{REPORTING} or vector(0)", "Reporting"),
            query(
                f"count(last_over_time({started}[{span}])\n  unless {started}\n  and on (job, instance) up)", "Silent"
            ),
        )
        .span(4)
        .thresholds(steps("red", {1: "text"}))
        .override_by_query("B", [setting("thresholds", steps("red", {}).build())]),
    ]


def _mismatch_rate(by: str) -> Any:
    def rate(part: str, whole: str) -> Any:
        ratio = share(requests(part, "$window", by), requests(whole, "$window", by), config.MIN_CHART_REQUESTS)
        # Both lines have the bare name, which decides their colour.
        return query(ratio, f"{{{{{by}}}}}")

    return shares(
        f"Mismatch rate by {by} (dashed: predicted)",
        "Of the requests that replayed thinking in the window before each point, those with a stale block. "
        f"A gap means fewer than {config.MIN_CHART_REQUESTS} verdicts.",
        rate("mismatch", "mismatch|clean"),
        rate("predicted_mismatch", "predicted_.*"),
    ).override_by_query("B", [setting("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})])


def _causes() -> Any:
    by = "integration, cause"
    return (
        causes(
            "Causes (a row opens the edit and its fix)",
            "A break is counted under its first edit. Other findings are latent edits, and thinking that was "
            "stripped, corrupted or lost in routing.",
            {
                "Failed requests": _events(metric.FAILED_REQUESTS, by=by),
                "Breaks": _events(metric.BREAKS_BY_CAUSE, by=by),
                "Other findings": _events(metric.OCCURRENCES, 'kind!="cache"', by=by),
            },
        )
        .height(7)
        .no_value("No causes reported")
    )


def panels() -> list[Any]:
    rates = [with_model_colours(_mismatch_rate("model")), _mismatch_rate("account"), _mismatch_rate("integration")]
    return [*_headline(), *rates, _causes()]
