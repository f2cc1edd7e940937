"""Every metric, defined once for Prometheus, OTLP and the Grafana dashboard."""

from typing import Any, NamedTuple, get_args

from prefixwatch.model.causes import CAUSES_BY_KIND, KINDS, Kind
from prefixwatch.model.dimensions import METRIC_DIMENSIONS
from prefixwatch.model.observation import VERDICTS, SkipReason
from prefixwatch.model.occurrence import OUTCOMES
from prefixwatch.model.transformations import ALLOWED, DROPPED, OTHER_BINDINGS, PREFIX_MISMATCH

# The one gauge. It shows that a process reports even with no traffic, and lets a query tell a new series from one that
# is back from a gap in scraping.
START_TIME = "prefixwatch_start_time_seconds"
START_TIME_HELP = "When these counters began from zero, in seconds since the epoch."


class Metric(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...] = ()
    known_values: tuple[tuple[str, ...], ...] = ((),)
    """The values of `labels` that can be exported as zero before their first event."""
    buckets: tuple[float, ...] = ()
    """A histogram's; a counter has none."""
    per_series: bool = True
    """Whether `METRIC_DIMENSIONS` come before its own labels."""
    core: bool = False
    """Exported for every combination of dimensions, since rates are made of it. Each value costs 400 samples."""

    @property
    def label_names(self) -> tuple[str, ...]:
        return (*METRIC_DIMENSIONS, *self.labels) if self.per_series else self.labels


METRICS: dict[str, Metric] = {}
# For each field of `Tally` that is exported, its metric and label values.
FROM_TALLY: dict[str, tuple[str, tuple[str, ...]]] = {}
# For each field of `FindingTally` that is exported, its metric.
FROM_FINDING_TALLY: dict[str, str] = {}


def _define(name: str, help: str, label: str = "", values: tuple[str, ...] = (), **options: Any) -> str:
    labelled: dict[str, Any] = (
        {"labels": (label,), "known_values": tuple((value,) for value in values)} if label else {}
    )
    metric = Metric(f"prefixwatch_{name}", help, **(labelled | options))
    METRICS[metric.name] = metric
    return metric.name


def _tallied(name: str, help: str, label: str = "", *, core: bool = False, **fields: str) -> str:
    """`fields` maps each field of `Tally` to its label value."""
    name = _define(name, help, label, tuple(fields.values()), core=core)
    FROM_TALLY.update({field: (name, (value,) if label else ()) for field, value in fields.items()})
    return name


def _by_finding(name: str, help: str, field: str, kinds: tuple[Kind, ...]) -> str:
    """A field of `FindingTally`, by kind and cause. `kinds` are those whose causes start at zero."""
    known_values = tuple((kind, cause) for kind in kinds for cause in CAUSES_BY_KIND[kind])
    FROM_FINDING_TALLY[field] = _define(name, help, labels=("kind", "cause"), known_values=known_values)
    return FROM_FINDING_TALLY[field]


REQUESTS = _tallied(
    "requests_total", "Requests, by verdict.", "verdict", core=True, **{each: each for each in VERDICTS}
)
BREAKS = _tallied(
    "breaks_total",
    "Requests on which a thinking block failed the prefix check for the first time.",
    "outcome",
    core=True,
    **{each: each for each in OUTCOMES},
)
TRANSFORMATIONS = _define(
    "input_transformations_total",
    "Entries of input_transformations, as the API listed them.",
    labels=("transformation", "reason"),
    known_values=((ALLOWED, PREFIX_MISMATCH), *((DROPPED, each) for each in (PREFIX_MISMATCH, *OTHER_BINDINGS))),
)
BREAKS_BY_CAUSE = _define(
    "breaks_by_cause_total", "Breaks, by the cause of their first invalidating edit.", "cause", CAUSES_BY_KIND["edit"]
)
REJECTED_REQUESTS = _tallied(
    "rejected_requests_total",
    "Requests answered with the prefix check's 400, repeats included.",
    core=True,
    rejected_requests="",
)
FAILED_REQUESTS = _by_finding(
    "failed_requests_total", "Requests that got a 400 because of a finding.", "failed_requests", ("edit",)
)
ESCALATIONS = _tallied(
    "escalations_total",
    "Requests that first lost thinking which an earlier break had only put at risk.",
    "outcome",
    later_rejected="rejected",
    later_dropped="dropped",
)
CONVERSATIONS = _tallied("conversations_total", "Conversations begun.", core=True, conversations="")
JUDGED_CONVERSATIONS = _tallied(
    "judged_conversations_total",
    "Conversations that replayed thinking, counted where they began.",
    core=True,
    judged_conversations="",
)
BROKEN_CONVERSATIONS = _tallied(
    "broken_conversations_total",
    "Conversations with a break, counted where they began.",
    core=True,
    broken_conversations="",
)
OCCURRENCES = _by_finding(
    "occurrences_total",
    "Occurrences of findings that are no break.",
    "other_occurrences",
    tuple(kind for kind in KINDS if kind != "edit"),
)
CORRUPTED_REQUESTS = _tallied(
    "corrupted_requests_total",
    "Requests answered with a 400 for a corrupted block, repeats included.",
    core=True,
    corrupted_requests="",
)
UNRECORDED_REQUESTS = _tallied(
    "unrecorded_requests_total", "Judged requests that replay a block with no record.", core=True, unrecorded=""
)
WASTED_CACHE_TOKENS = _by_finding(
    "wasted_cache_tokens_total",
    "Cache tokens written again because of a finding.",
    "wasted_cache_tokens",
    ("edit", "latent", "cache"),
)
UNATTRIBUTED_CACHE_TOKENS = _tallied(
    "unattributed_cache_tokens_total",
    "Cache tokens written again that belong to no finding.",
    unattributed_cache_tokens="",
)
INPUT_TOKENS = _tallied(
    "input_tokens_total",
    "Input tokens, by what the prompt cache did with them.",
    "cache",
    core=True,
    cache_read_tokens="read",
    cache_creation_tokens="written",
    uncached_tokens="uncached",
)
LOST_BLOCKS = _tallied(
    "lost_blocks_total",
    "Thinking blocks lost, by how.",
    "loss",
    lost_blocks="break",
    stripped_blocks="stripped",
    routed_blocks="routing",
    corrupted_blocks="corrupted",
)
LOST_TOKENS = _tallied(
    "lost_thinking_tokens_total",
    "Estimated thinking tokens in lost blocks.",
    "loss",
    lost_tokens="break",
    stripped_tokens="stripped",
    routed_tokens="routing",
    corrupted_tokens="corrupted",
)
AT_RISK_TOKENS = _tallied(
    "at_risk_thinking_tokens_total", "Estimated thinking tokens that enforcement would lose.", at_risk_tokens=""
)
CACHE_WRITE_TOKENS = _tallied(
    "break_cache_write_tokens_total", "Cache tokens written by breaking requests.", cache_write_tokens=""
)
RESPONSES = _tallied(
    "responses_total",
    "Responses that carried input_transformations, or lacked it though the beta header was sent.",
    "array",
    core=True,
    array_present="present",
    array_missing="missing",
)
PREDICTIONS = _tallied(
    "predictions_total",
    "Requests judged by both the API and the ledger, by whether they agreed.",
    "result",
    agreed="agreed",
    disagreed="disagreed",
)
FIRST_FAILING_MESSAGE = _define(
    "first_failing_message_index",
    "The message index of each break's first failing block.",
    buckets=(1, 3, 7, 15, 31, 63, 127, 511),
)
FIRST_BREAK_TURN = _define(
    "first_break_turn", "The turn of each conversation's first break.", buckets=(2, 3, 5, 10, 20, 50, 100, 500)
)

OBSERVATIONS = _define("observations_total", "Observations made, whatever became of them.", per_series=False)
STORED = _define("observations_stored_total", "Observations committed to the store.", per_series=False)
OBSERVATIONS_DROPPED = _define(
    "observations_dropped_total",
    "Observations that never reached the store.",
    "reason",
    ("queue_full", "store", "internal_error"),
    per_series=False,
)
SKIPPED = _define(
    "analysis_skipped_total",
    "Requests whose conversation wasn't analysed.",
    "reason",
    get_args(SkipReason),
    per_series=False,
)
STORE_ERRORS = _define("store_errors_total", "Failed attempts to use the store.", per_series=False)
DELAY = _define(
    "observation_delay_seconds",
    "From the end of a batch's oldest response until the batch was done.",
    buckets=(0.25, 0.5, 1, 2.5, 5, 15, 60),
    per_series=False,
)
PROXY_UNOBSERVED = _define(
    "proxy_unobserved_requests_total",
    "Requests that reached the proxy and weren't observed.",
    "reason",
    ("chat_completions", "responses", "other_path", "signed", "counted_upstream"),
    per_series=False,
)
PROXY_TURNED_AWAY = _define(
    "proxy_turned_away_total", "Clients that the proxy turned away for lack of open files.", per_series=False
)
