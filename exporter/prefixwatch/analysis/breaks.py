"""Turns a request's new failures into a break: its edits, its cost, and who made the two requests."""

from prefixwatch.analysis.parsed import Failure, ParsedExchange
from prefixwatch.model.edit import Edit
from prefixwatch.model.observation import Break, Caller, public_id
from prefixwatch.prefix.check import PrefixCheck
from prefixwatch.prefix.diagnose import Stale, diagnose
from prefixwatch.prefix.digests import derive
from prefixwatch.prefix.ledger import Ledger, Producer
from prefixwatch.text import label

MAX_EDITS = 100


def explain(case: ParsedExchange, ledger: Ledger, failures: list[Failure]) -> Break:
    observation, exchange, series = case.observation, case.exchange, case.observation.series
    failures = [failure for failure in failures if failure.outcome != "predicted"] or failures
    first = failures[0]
    # A block with no record explains nothing, but a later one may.
    witness = first if first.record and first.stale else next((f for f in failures if f.stale), first)
    edits = _edits(case, ledger, witness, failures) or [_unexplained(witness)]
    broken_by = Caller(series.model, series.release, exchange.process, exchange.call_site.innermost)
    producer = ledger.get(witness.record.producer, Producer) if witness.record and witness.record.producer else None
    differences = [
        name
        for name in ("release", "process", "model")
        if producer and getattr(producer, name) != getattr(broken_by, name)
    ]
    position = exchange.position
    return Break(
        id=public_id(derive("break", first.key)),
        request=position.request if position else None,
        file=label(position.file) if position else "",
        line=position.line if position else 0,
        time=observation.time,
        block=label(first.path),
        outcome=first.outcome,
        model=series.model,
        account=series.account,
        integration=series.integration,
        release=series.release,
        edits=edits[:MAX_EDITS],
        more_edits=max(0, len(edits) - MAX_EDITS),
        conversation=public_id(observation.conversation) if observation.conversation else "",
        conversation_name=observation.conversation_name,
        turn=observation.turn,
        finding=public_id(derive(series.integration, edits[0].cause, edits[0].place, "release" in differences)),
        blocks=len(failures),
        thinking_tokens=sum([failure.record.tokens for failure in failures if failure.record]),
        cache_write_tokens=case.reply.cache_write_tokens,
        produced_by=Caller(producer.model, producer.release, producer.process, producer.call_site)
        if producer
        else None,
        broken_by=broken_by,
        callers_differ_in=differences,
        hint=case.reply.hint,
        suspects=_suspects(case, witness) if edits[0].cause == "changed_downstream" else [],
        operation=observation.operation,
        request_id=observation.request_id,
        response_id=observation.response_id,
        trace_id=observation.trace_id,
    )


def _edits(case: ParsedExchange, ledger: Ledger, first: Failure, failures: list[Failure]) -> list[Edit]:
    last = next((failure for failure in reversed(failures) if failure.stale), first)
    if not (case.prefix and first.stale and first.thought and first.record and last.thought and last.record):
        return []
    earliest = Stale(first.thought, first.record, first.kept_predecessor)
    latest = earliest if last is first else Stale(last.thought, last.record, last.kept_predecessor)
    return diagnose(PrefixCheck(case.prefix, ledger), earliest, latest)


def _unexplained(failure: Failure) -> Edit:
    path = label(failure.path)
    if failure.record is None or (failure.record.presumed and not failure.stale):
        return Edit("unobserved", path, "this block wasn't seen when it was produced")
    if failure.stale:
        return Edit("unobserved", path, "the prefix differs, but its record is no longer whole")
    return Edit("changed_downstream", path, "the prefix matches its record as far as it was observed")


def _suspects(case: ParsedExchange, failure: Failure) -> list[str]:
    suspects = []
    if case.prefix and failure.thought:
        steps = case.prefix.history.steps[: failure.thought.message + 1]
        blocks = [block for step in steps for block in step.message.blocks]
        if any(block.by_url for block in blocks):
            suspects.append("the bytes behind an image or document URL")
        has_mcp = case.has_mcp_servers or any(tool.name.startswith("mcp_toolset") for tool in case.prefix.tools.tools)
        if has_mcp and all(block.type != "mcp_tool_listing" for block in blocks):
            suspects.append("the tool list of an MCP server")
    suspects.append(
        "a gateway after this point" if case.route.is_claude_api else f"a gateway at {label(case.route.host)}"
    )
    return suspects
