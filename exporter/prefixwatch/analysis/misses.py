"""Finds why a request missed the prompt cache. Nothing is worked out until `usage` shows a miss."""

from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from prefixwatch.analysis import caching
from prefixwatch.analysis.caching import SHORT_LIFE, Waste
from prefixwatch.analysis.parsed import ParsedExchange
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import Caller
from prefixwatch.model.tally import HOUR
from prefixwatch.model.transformations import DROPPED
from prefixwatch.prefix.entries import CacheState, Record, Turn
from prefixwatch.prefix.fingerprinter import Prefix
from prefixwatch.prefix.fingerprints import CacheSettings, SentTool
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.text import label
from prefixwatch.wire.models import model_of, runs_check

LOOKBACK = 20
# Healthy traffic has been seen to write up to 4,564 tokens again, for no known reason.
_MOST_BY_CHANCE = 5000
_LAST_TEN = 2**10 - 1
# No model caches a prompt under the first length, and all cache one of the second.
_SHORTEST_CACHED, _LEAST_UNMARKED = 512, 4096
_FIRST_LONG_TURN = 6
_DEFAULTS = {"speed": "standard", "effort": "high", "tool_choice": "auto"}


class Miss(Struct, frozen=True, gc=False):
    rewritten: Waste
    """All that the conversation had cached, and wrote again."""
    of_edit: Waste = Waste()
    """The part that an edit of the prefix answers for, if there is one: the rest would have missed without it."""
    changes: tuple[Edit, ...] = ()
    """They miss the cache with or without an edit, so they answer for all of `rewritten`."""
    suspect: Edit | None = None
    """It answers for all of `rewritten` if there is no edit."""
    is_prefix_changed: bool = False
    is_unexplained: bool = False
    """It was large, and had no cause."""
    unmarked: int = 0
    """The tokens that were paid in full again, since they stand after the last marker."""


def miss_of(parsed: ParsedExchange, previous: Record | Turn | None, turn: int, ledger: Ledger) -> Miss | None:
    """`previous` was recorded of the request that this one continues."""
    use, prefix = parsed.response.usage.first, parsed.prefix
    if not (previous and prefix and (earlier := previous.cache)):
        return None
    unmarked = min(earlier.tokens + earlier.uncached - use.cached, use.uncached) if turn >= _FIRST_LONG_TURN else 0
    is_rewritten = use.written and use.read < earlier.tokens and earlier.tokens >= _SHORTEST_CACHED
    if not is_rewritten and unmarked < _LEAST_UNMARKED:
        return None

    rewritten = caching.written_again(parsed, earlier, earlier.tokens)
    age = caching.age_of(previous, earlier, int(parsed.exchange.started), ledger)
    if (age or 0) > HOUR:
        return Miss(rewritten)
    is_held = _is_held(prefix, previous, earlier)
    unmarked = unmarked if is_held and unmarked >= _LEAST_UNMARKED and (age or 0) <= SHORT_LIFE else 0
    if not rewritten.tokens:
        return Miss(rewritten, unmarked=unmarked)

    is_large = not use.read or rewritten.tokens > max(_MOST_BY_CHANCE, earlier.tokens // 4)
    before = ledger.get(earlier.settings, CacheSettings) if earlier.settings else None
    if changes := _moved(parsed, ledger.get(previous.producer, Caller)) or (
        *_changed_settings(parsed, before, may_be_betas=is_large),
        *(_reordered_inputs(prefix, previous, earlier, ledger) if is_held else ()),
    ):
        return Miss(rewritten, changes=changes, unmarked=unmarked)

    alive = caching.written_again(parsed, earlier, caching.still_cached(parsed, earlier, age))
    if not (is_held and before and parsed.settings) or _is_changed_by_the_api(parsed, prefix, earlier):
        return Miss(rewritten, alive, is_prefix_changed=not is_held, unmarked=unmarked)
    cause, is_unexplained = None, False
    if age and alive.tokens < rewritten.tokens:
        detail = f"the entry was last used {age // 60} min {age % 60} s earlier, and lives 5 min"
        cause = Edit("expired", "cache_control", detail)
    elif (positions := _positions(prefix, earlier.messages)) > LOOKBACK:
        detail = f"{positions} positions were added after the last entry, and a marker looks back {LOOKBACK}"
        cause = Edit("marker_out_of_reach", f"messages.{earlier.messages}", detail)
    elif (is_unexplained := is_large and alive.tokens > 0) and earlier.recent_misses:
        detail = f"the prefix and parameters held, and {use.read:,} of {earlier.tokens:,} cached tokens were read"
        cause = Edit("unexplained", label(parsed.route.host), detail)
    return Miss(rewritten, alive, suspect=cause, is_unexplained=is_unexplained, unmarked=unmarked)


def recent_misses(earlier: CacheState | None, miss: Miss | None) -> int:
    """A miss with no cause is a finding only if one of the ten requests before it had one too."""
    return ((earlier.recent_misses if earlier else 0) << 1 | bool(miss and miss.is_unexplained)) & _LAST_TEN


def _is_held(prefix: Prefix, previous: Record | Turn, earlier: CacheState) -> bool:
    """Whether the request begins with all that the earlier one sent, its thinking included."""
    layouts = prefix.history.layouts[earlier.messages : earlier.messages + 1]
    is_same = (previous.system, previous.tools, (earlier.layout,)) == (prefix.system.key, prefix.tools.key, layouts)
    return is_same and earlier.messages > 0


def _moved(parsed: ParsedExchange, producer: Caller | None) -> tuple[Edit, ...]:
    series = parsed.series
    if producer and producer.model != series.model:
        return (Edit("model_changed", "model", f"{producer.model} → {series.model}"),)
    if (
        producer
        and producer.account != series.account
        and {producer.account, series.account}.isdisjoint(("", "unknown"))
    ):
        return (Edit("account_changed", "account", f"{producer.account} → {series.account}"),)
    return ()


def _changed_settings(parsed: ParsedExchange, before: CacheSettings | None, *, may_be_betas: bool) -> Iterator[Edit]:
    """Only some betas miss the cache, so a small miss isn't put down to them."""
    now = parsed.settings
    if not (before and now):
        return
    yield from _reordered_tools(before.tools, now.tools)
    defaults = _DEFAULTS | {"thinking": "adaptive" if runs_check(parsed.series.model) else "disabled"}
    for name, value in now.parameters.items():
        was, default = before.parameters.get(name, value), defaults.get(name)
        if (was or default) == (value or default):
            continue
        if name != "betas":
            yield Edit("parameter_changed", name, f"{was or 'not set'} → {value or 'not set'}")
        elif may_be_betas:
            old, new = set(was.split()), set(value.split())
            changes = [f"{beta} {'added' if beta in new else 'removed'}" for beta in sorted(old ^ new)]
            yield Edit("parameter_changed", name, ", ".join(changes))


def _reordered_tools(before: tuple[SentTool, ...], now: tuple[SentTool, ...]) -> Iterator[Edit]:
    old, new = {tool.name: tool for tool in before}, {tool.name: tool for tool in now}
    was, kept = [name for name in old if name in new], [name for name in new if name in old]
    if moved := next(((first, name) for first, name in zip(was, kept, strict=True) if first != name), None):
        yield Edit("tools_reordered", f"tools.{moved[1]}", f"{moved[1]} now stands before {moved[0]}")
    for name in kept:
        if old[name].schema == new[name].schema and old[name].key_order != new[name].key_order:
            yield Edit("keys_reordered", f"tools.{name}", "the same schema, with its keys in another order")


def _reordered_inputs(prefix: Prefix, previous: Record | Turn, earlier: CacheState, ledger: Ledger) -> Iterator[Edit]:
    if caching.key_order(prefix, earlier.messages) == earlier.key_order:
        return
    # The ledger has each message as it was first seen. The latest that differs from it is the likeliest to be new.
    sent = [step.message for step in prefix.history.steps[: earlier.messages]]
    pairs = enumerate(zip(sent, ledger.messages(previous.history) or (), strict=False))
    index = max([index for index, (now, first) in pairs if now.key_order != first.key_order], default=None)
    tool = "" if index is None else next((block.tool for block in sent[index].blocks if block.tool), "")
    detail = f"the same input of a call to {tool or 'a tool'}, with its keys in another order"
    yield Edit("keys_reordered", "messages" if index is None else f"messages.{index}", detail, tool=tool)


def _is_changed_by_the_api(parsed: ParsedExchange, prefix: Prefix, earlier: CacheState) -> bool:
    """Whether the API's own rules explain a miss: it removed something, or the first image came."""
    steps, response = prefix.history.steps, parsed.response
    if response.usage.has_server_edits or any(entry.type == DROPPED for entry in response.entries or ()):
        return True
    # An older model drops thinking at each plain user message, so only that of a tool loop was in the cache.
    was_in_loop, is_in_loop = (
        all(block.type == "tool_result" for block in steps[last].message.blocks) for last in (earlier.messages - 1, -1)
    )
    had_thinking = bool(parsed.thinking) and parsed.thinking[0].message < earlier.messages
    if was_in_loop and not is_in_loop and had_thinking and not model_of(parsed.series.model).keeps_thinking:
        return True
    with_media = (index for index, step in enumerate(steps) if any(block.media for block in step.message.blocks))
    return next(with_media, 0) >= earlier.messages


def _positions(prefix: Prefix, start: int) -> int:
    """From that message on. A run of calls is one position, and so is a run of results."""
    types = [block.type for step in prefix.history.steps[start:] for block in step.message.blocks]
    return sum([1 if kind in ("tool_use", "tool_result") else len(list(run)) for kind, run in groupby(types)])
