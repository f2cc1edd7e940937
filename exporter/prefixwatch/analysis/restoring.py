"""Completes a request from the ledger: a thread's continuation with its history, and a result with its request."""

from msgspec.structs import replace

from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.analysis.parsing import series_of
from prefixwatch.model.exchange import CallSite, Labels
from prefixwatch.prefix import keys
from prefixwatch.prefix.entries import Snapshot, Submission
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.fingerprints import SystemFingerprint, ToolsFingerprint
from prefixwatch.prefix.history import History
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.recent import RecentHistories


def with_thread(parsed: ParsedExchange, ledger: Ledger, recent: RecentHistories) -> ParsedExchange:
    key, sent = keys.thread(parsed.continues), parsed.prefix
    thread = ledger.peek(key, Snapshot)
    if not (sent and thread and thread.history):
        return parsed
    held = recent.take(key) or History.of(ledger.messages(thread.history) or ())
    if not held.steps:
        return parsed
    system = sent.system if sent.system.blocks else ledger.get(thread.system, SystemFingerprint) or sent.system
    tools = sent.tools if sent.tools.tools else ledger.get(thread.tools, ToolsFingerprint) or sent.tools
    ledger.load(block.key for block in held.thinking)
    prefix = replace(sent, system=system, tools=tools, history=held.extended(sent.history.steps))
    return replace(parsed, prefix=prefix, held_messages=len(held.steps))


def with_submission(result: ParsedExchange, ledger: Ledger) -> ParsedExchange:
    """The labels and caller are the submitter's, whoever downloads the result."""
    sent = ledger.peek(result.submission, Submission)
    if sent is None:
        return result
    exchange = replace(
        result.exchange,
        labels=Labels(*sent.labels),
        beta_sent=sent.beta_sent,
        call_site=CallSite((sent.call_site,), sent.framework),
        process=sent.process,
    )
    system, tools = ledger.get(sent.prefix.system, SystemFingerprint), ledger.get(sent.prefix.tools, ToolsFingerprint)
    messages = ledger.messages(sent.prefix.history)
    return replace(
        result,
        exchange=exchange,
        series=series_of(exchange, result.route, result.response, sent.model),
        requested_model=sent.model,
        prefix=Prefix(system, tools, History.of(messages)) if system and tools and messages else None,
        mismatch_behavior=sent.mismatch_behavior,
    )
