"""`--fail-over`, for `report` and `check`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from prefixwatch.cli.console import BAD_INPUT, FOUND, complain

if TYPE_CHECKING:
    from prefixwatch.insights.evidence import Result

FailOver = Annotated[
    str | None,
    Option(
        metavar="RATE",
        help="Exit 1 if more of the judged conversations broke than this (0.02 or 2%), and 2 on too little evidence.",
    ),
]

_OUTCOMES = {
    "ready": (0, "The gate passes."),
    "not ready": (FOUND, "The gate fails."),
    "not enough evidence": (BAD_INPUT, "Not enough evidence to pass the gate."),
}


def announce(gate: "Result") -> int:
    """Returns the exit code."""
    code, headline = _OUTCOMES[gate.state]
    passed = f"{gate.broken_conversations:,} of {gate.judged_conversations:,} judged conversations broke."
    fix_first = [f"Fix first: finding {each}." for each in gate.fix_first[:1]]
    complain(" ".join([headline, *(gate.reasons or [passed]), *fix_first]))
    for note in gate.notes:
        complain(note)
    return code
