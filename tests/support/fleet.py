"""Hours of a fleet's metrics, made at once by repeating what the real exporter exposes for one conversation."""

import tempfile
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import NamedTuple

from anthropic import BadRequestError

import prefixwatch
from prefixwatch.telemetry.definitions import METRICS, START_TIME
from prefixwatch.testing.prompt_cache import PromptCache
from prefixwatch.testing.script import Reply
from prefixwatch.testing.standin import StandIn
from support.prometheus import STALE
from support.watch import MODEL, Chat, Watch

SCRAPE_SECONDS = 30
_SYSTEM = "Check the records before you answer. " * 600
_TOOL = {"name": "find", "input_schema": {"type": "object"}}


def appends(chat, api):
    chat.turns(4)


def has_a_clock(chat, api):
    for second in range(4):
        chat.turn(system=f"It is 09:00:0{second}. {_SYSTEM}")


def adds_a_tool(chat, api):
    chat.turns(2).turns(2, tools=[_TOOL])


def strips_thinking(chat, api):
    for _ in range(4):
        chat.turn()
        chat.strip_thinking()


def meets_enforcement(chat, api):
    adds_a_tool(chat, api)
    api.enforce = True
    chat.turn(tools=[_TOOL])


class Process(NamedTuple):
    integration: str
    model: str = MODEL
    account: str = "us-prod"
    per_minute: float = 6
    """Conversations, of four requests each."""
    fault: object = appends
    faulty_share: float = 1
    enforced: bool = False
    beta_header: str = "on"
    minutes: tuple[float, float | None] = (-600, None)
    """When it starts and stops, from the beginning of the history."""
    dies: bool = False
    """Whether it is still a target after it stops."""
    starts_at_zero: bool = False
    """Whether every counter does, as in a process with few integrations. Otherwise only the core ones do."""


@cache
def _exposed(conversation, model, enforced, beta_header, starts_at_zero):
    """The samples after one conversation."""
    api = StandIn(enforce=enforced)
    api.default_reply, api.prompt_cache = lambda _: Reply("Done.", thinking_tokens=420), PromptCache(lambda: 0)
    with tempfile.TemporaryDirectory() as folder:
        watch = Watch(Path(folder, "store.db")).start(beta_header=beta_header)
        with suppress(BadRequestError):
            conversation(Chat(api.client(), model, system=_SYSTEM, cache_control={"type": "ephemeral"}), api)
        prefixwatch.uninstrument()
    may_be_absent = {name for name, metric in METRICS.items() if metric.per_series and not metric.core}
    samples = [sample for family in watch.registry.collect() for sample in family.samples if sample.name != START_TIME]
    return [sample for sample in samples if starts_at_zero or sample.value or sample.name not in may_be_absent]


def history(processes, begin, minutes):
    """The scraped samples of each series. Each process is a target, in a job named after its integration."""
    random, series = Random(1), defaultdict(list)
    for number, process in enumerate(processes):
        target = {"job": process.integration, "instance": f"pod-{number}"}
        start, stop = (begin + 60 * (minutes + 1 if each is None else each) for each in process.minutes)

        def named(name, target=target, **labels):
            return frozenset((labels | target | {"__name__": name}).items())

        names = {"integration": process.integration, "account": process.account}
        adds = {
            conversation: {
                named(name, **{label: names.get(label, value) for label, value in labels.items()}): number
                for name, labels, number, *_ in _exposed(
                    conversation, process.model, process.enforced, process.beta_header, process.starts_at_zero
                )
            }
            for conversation in (appends, process.fault)
        }
        counts = Counter({named(START_TIME): start, named("up"): 1})
        arrival = max(start, begin)
        for time in range(int(arrival) + 1 + number % SCRAPE_SECONDS, begin + 60 * minutes, SCRAPE_SECONDS):
            while arrival < time:
                counts.update(adds[process.fault if random.random() < process.faulty_share else appends])
                arrival += random.expovariate(process.per_minute / 60)
            for labels, value in counts.items():
                is_down = process.dies and labels == named("up")
                series[labels].append((time, value if time < stop else 0 if is_down else STALE))
    return series
