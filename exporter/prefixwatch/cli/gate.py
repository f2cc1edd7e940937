"""`--fail-over` and `--min-cache-hits`, for `report` and `check`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from prefixwatch.cli.console import BAD_INPUT, FOUND, complain
from prefixwatch.errors import SettingsError

if TYPE_CHECKING:
    from prefixwatch.insights.report import Report
    from prefixwatch.model.tally import Tally

FailOver = Annotated[
    str | None,
    Option(
        metavar="RATE",
        help="Exit 1 if more of the judged conversations broke than this (0.02 or 2%), and 2 on too little evidence.",
    ),
]
MinCacheHits = Annotated[
    str | None,
    Option(
        metavar="RATE",
        help="Exit 1 if less of the input was read from the prompt cache than this (0.8 or 80%), and 2 on no usage.",
    ),
]

_OUTCOMES = {
    "ready": (0, "The gate passes."),
    "not ready": (FOUND, "The gate fails."),
    "not enough evidence": (BAD_INPUT, "Not enough evidence to pass the gate."),
}


def rate_of(text: str | None, option: str) -> float | None:
    if text is None:
        return None
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = -1
    if not 0 <= rate <= 1:
        raise SettingsError(f"{option} takes a share from 0 to 1, or a percentage such as 2%, and not {text!r}.")
    return rate


def worst(*codes: int) -> int:
    """A failure is certain, even where another gate lacks evidence."""
    return FOUND if FOUND in codes else max(codes)


def announce_cache_hits(totals: "Tally", least: float | None) -> int:
    """Returns the exit code."""
    from prefixwatch.insights.words import percent

    if least is None:
        return 0
    if (rate := totals.cache_hit_rate) is None:
        complain("Not enough evidence for --min-cache-hits: no response said what the prompt cache did.")
        return BAD_INPUT
    hits = f"{totals.cache_read_tokens:,} of {totals.input_tokens:,} input tokens"
    complain(
        f"The cache hit rate of {percent(rate)} ({hits}) {'is under' if rate < least else 'meets'} {percent(least)}."
    )
    return FOUND if rate < least else 0


def announce(report: "Report") -> int:
    """Returns the exit code."""
    if (gate := report.gate) is None:
        return 0
    code, headline = _OUTCOMES[gate.state]
    passed = f"{gate.broken_conversations:,} of {gate.judged_conversations:,} judged conversations broke."
    causes = {finding.id: finding.cause for finding in report.findings}
    fix_first = [f"Fix first: {causes.get(id, 'finding')} ({id})." for id in gate.fix_first[:1]]
    complain(" ".join([headline, *(gate.reasons or [passed]), *fix_first]))
    for note in gate.notes:
        complain(note)
    return code
