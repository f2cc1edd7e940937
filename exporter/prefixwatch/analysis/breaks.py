"""Explains edits: those that fail thinking for the first time, and latent ones, which have no thinking to fail."""

from secrets import randbits

from prefixwatch.analysis.assessment import Assessment
from prefixwatch.analysis.loss import Loss, tokens_of
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.recording import Recorder
from prefixwatch.analysis.verdict import Failure
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import Caller
from prefixwatch.prefix.check import PrefixCheck
from prefixwatch.prefix.diagnose import Stale, diagnose, diagnose_turn
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.text import label


def explain(parsed: ParsedExchange, failures: list[Failure], ledger: Ledger, recorder: Recorder) -> Loss:
    failures = [failure for failure in failures if failure.outcome != "predicted"] or failures
    first = failures[0]
    # A block with no record explains nothing, but a later one may.
    stale = [Stale(f.block, f.record, f.kept_predecessor) for f in failures if f.stale and f.block and f.record]
    witness = next((failure for failure in failures if failure.stale), first)
    edits = []
    if stale and parsed.prefix:
        recorder.keep_prompt(parsed.prefix)
        edits = diagnose(PrefixCheck(parsed.prefix, ledger), stale)
    edits = edits or [_unexplained(parsed, witness)]
    return Loss(
        kind="edit",
        key=first.key,
        edits=edits,
        block=label(first.path),
        outcome=first.outcome,
        blocks=len(failures),
        tokens=tokens_of(failure.record for failure in failures),
        producer=witness.record.producer if witness.record else 0,
        suspects=_suspects(parsed, witness) if edits[0].cause == "changed_downstream" else [],
    )


def latent(assessment: Assessment, strips: bool, ledger: Ledger, recorder: Recorder) -> Loss | None:
    """`strips`: the request leaves out thinking for the first time."""
    parsed, last = assessment.parsed, assessment.last_turn
    if not (last and parsed.prefix and parsed.response.answered and last[1].history and assessment.edits_last_turn):
        return None
    (replayed, turn), prefix = last, parsed.prefix
    # A client that replays thinking, and strips it when it edits, has done what the API asks.
    if strips and turn.replayed:
        return None
    # Another model has a cache of its own, and doesn't check this one's thinking.
    producer = ledger.get(turn.producer, Caller)
    if producer and producer.model != parsed.series.model:
        return None
    recorder.keep_prompt(prefix)
    edits = diagnose_turn(PrefixCheck(prefix, ledger), replayed, turn)
    return Loss(kind="latent", key=randbits(60), edits=edits, producer=turn.producer) if edits else None


def _unexplained(parsed: ParsedExchange, failure: Failure) -> Edit:
    path, record = label(failure.path), failure.record
    if record is None or (record.presumed and not failure.stale):
        return Edit("unobserved", path, "this block wasn't seen when it was produced")
    if failure.stale:
        return Edit("unobserved", path, "the prefix differs, but its record is no longer whole")
    if parsed.prefix and record.attribution not in (0, parsed.prefix.attribution):
        detail = "only the attribution block differs; the Claude API strips it, but this upstream may not"
        return Edit("system_rerendered", "system.0", detail, line=1, only=("id",))
    return Edit("changed_downstream", path, "the prefix matches its record as far as it was observed")


def _suspects(parsed: ParsedExchange, failure: Failure) -> list[str]:
    suspects, prefix, route = [], parsed.prefix, parsed.route
    if prefix and failure.block:
        blocks = [block for step in prefix.history.steps[: failure.block.message + 1] for block in step.message.blocks]
        if any(block.by_url for block in blocks):
            suspects.append("the bytes behind an image or document URL")
        has_mcp = parsed.has_mcp_servers or any(tool.name.startswith("mcp_toolset") for tool in prefix.tools.tools)
        if has_mcp and all(block.type != "mcp_tool_listing" for block in blocks):
            suspects.append("the tool list of an MCP server")
    return [*suspects, "a gateway after this point" if route.is_claude_api else f"a gateway at {label(route.host)}"]
