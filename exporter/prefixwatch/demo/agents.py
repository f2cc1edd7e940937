"""Simulated applications. Each is a real client of the SDK, and most have a fault that real ones have.

A conversation is a generator that yields before each request, and is sent the moment at which it runs.
"""

import copy
from collections.abc import Callable, Generator
from contextlib import suppress
from datetime import UTC, datetime
from random import Random
from typing import Any, NamedTuple

from anthropic import Anthropic, BadRequestError

from prefixwatch.wire.jsonio import Json

_DROP_BLOCK = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
_CACHE = {"type": "ephemeral"}
_SUPPORT_QUESTIONS = ("Where is my order?", "Can I still change the address?", "When will I get my refund?")
# About 8,000 tokens, so that a missed cache costs what it would in a real application.
_HANDBOOK = "".join(
    f"\nRule {n}: {'Check the records before you answer, and say what you checked. ' * 25}" for n in range(20)
)
_QUESTIONS = (
    "What does this mean for us?",
    "Can you look into that further?",
    "What would you recommend?",
    "Does that apply to last month too?",
    "Thanks. One more thing: how do I change it?",
)


class Moment(NamedTuple):
    time: float
    release: str


Conversation = Generator[None, Moment, None]


class Chat:
    """The part of an application that all of these have in common."""

    def __init__(self, client: Anthropic, model: str, random: Random) -> None:
        self.client, self.model, self.random = client, model, random
        self.questions: tuple[str, ...] = _QUESTIONS
        self.messages: list[Json] = [{"role": "user", "content": random.choice(_QUESTIONS)}]

    def turns(self, fewest: int, most: int) -> range:
        return range(self.random.randint(fewest, most))

    def request(self, **options: Any) -> Any:
        return {"model": self.model, "max_tokens": 4096, "cache_control": _CACHE, "messages": self.messages} | options

    def append(self, response: Any) -> None:
        content = [block.to_dict() for block in response.content]
        results = [
            {"type": "tool_result", "tool_use_id": block["id"], "content": self._tool_output()}
            for block in content
            if block["type"] == "tool_use"
        ]
        self.messages.append({"role": "assistant", "content": content})
        question = self.random.choice(self.questions)
        self.messages.append({"role": "user", "content": results or question})

    def without_thinking(self, keep: Callable[[Json], bool] = lambda block: False) -> list[Json]:
        messages = copy.deepcopy(self.messages)
        for message in messages[1::2]:
            message["content"] = [block for block in message["content"] if block["type"] != "thinking" or keep(block)]
        return messages

    def _tool_output(self) -> str:
        return "\n".join(f"src/billing/invoice.py:{self.random.randint(1, 400)}: total += item.price" for _ in range(8))


def _tool(name: str, description: str) -> Json:
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    return {"name": name, "description": description, "input_schema": schema}


def support_bot(chat: Chat) -> Conversation:
    """Release 2.4.0 puts the time in the system prompt, and 2.4.1 takes it out."""
    recovery: Json = {}
    chat.questions = _SUPPORT_QUESTIONS
    chat.messages[0]["content"] = chat.random.choice(chat.questions)
    for _ in chat.turns(3, 5):
        moment = yield
        system = "You are the support assistant of an online shop.\nBe brief, and never promise a refund."
        if moment.release == "2.4.0":
            system += f"\nThe current time is {datetime.fromtimestamp(moment.time, UTC):%H:%M:%S} UTC."
        system += _HANDBOOK
        try:
            response = chat.client.messages.create(**chat.request(system=system, **recovery))
        except BadRequestError:
            recovery = {"thinking": _DROP_BLOCK}
            response = chat.client.messages.create(**chat.request(system=system, **recovery))
        chat.append(response)


def code_review(chat: Chat) -> Conversation:
    """Clears an old tool result once a review grows long, and hides the damage with drop_block."""
    tools = [_tool("grep", "Searches the repository.")]
    for turn in chat.turns(3, 7):
        yield
        if turn >= 5:
            chat.messages[2 * (turn - 4)]["content"][0]["content"] = "[older output cleared]"
        request = chat.request(system=f"Review this pull request.{_HANDBOOK}", tools=tools, thinking=_DROP_BLOCK)
        chat.append(chat.client.messages.create(**request))


def research_agent(chat: Chat) -> Conversation:
    """Adds a tool when it is needed. Release 0.9.1 declares it from the start, and 1.0.0 forgets to."""
    needs_charts = chat.random.random() < 0.3
    search, chart = _tool("search", "Searches the web."), _tool("plot_chart", "Draws a chart.")
    for turn in chat.turns(3, 5):
        moment = yield
        tools = [search, chart] if moment.release == "0.9.1" or (needs_charts and turn >= 2) else [search]
        try:
            response = chat.client.messages.create(**chat.request(tools=tools))
        except BadRequestError:
            chat.messages = chat.without_thinking()
            response = chat.client.messages.create(**chat.request(tools=tools))
        chat.append(response)


def docs_search(chat: Chat) -> Conversation:
    """Healthy until release 3.2.0 moves a reminder to each new turn. It falls back to an older model under load."""
    for _ in chat.turns(2, 4):
        moment = yield
        model = "claude-sonnet-5" if chat.random.random() < 0.04 else chat.model
        request = chat.request(system=f"Answer from the documentation.{_HANDBOOK}", model=model)
        if moment.release == "3.2.0":
            blocks = [{"type": "text", "text": text} for text in (chat.messages[-1]["content"], "Cite your sources.")]
            request["messages"] = [*chat.messages[:-1], {"role": "user", "content": blocks}]
        if chat.random.random() < 0.1:
            with chat.client.messages.stream(**request) as stream:
                chat.append(stream.get_final_message())
        else:
            chat.append(chat.client.messages.create(**request))


def tutor(chat: Chat) -> Conversation:
    """Keeps a sliding window. Its model runs no check, so nothing fails until the upgrade."""
    for _ in chat.turns(2, 6):
        yield
        chat.append(chat.client.messages.create(**chat.request(messages=chat.messages[-7:])))


def sales_assistant(chat: Chat) -> Conversation:
    """Behind a gateway that strips the beta header. A count in a tool's description sometimes moves."""
    leads = chat.random.randint(100, 900)
    for _ in chat.turns(2, 4):
        yield
        leads += chat.random.random() < 0.08
        tools = [_tool("find_lead", f"Looks up one of the {leads} open leads.")]
        chat.append(chat.client.messages.create(**chat.request(tools=tools)))


def mobile_chat(chat: Chat) -> Conversation:
    """Its serializer skips blocks with no text."""
    for _ in chat.turns(2, 3):
        yield
        messages = chat.without_thinking(keep=lambda block: bool(block["thinking"]))
        chat.append(chat.client.messages.create(**chat.request(messages=messages)))


def translator(chat: Chat) -> Conversation:
    """Has thinking switched off, so its clock breaks nothing yet. It misses the prompt cache on every turn."""
    for _ in chat.turns(2, 4):
        moment = yield
        system = f"Translate for the user.\nIt is {datetime.fromtimestamp(moment.time, UTC):%H:%M:%S}.{_HANDBOOK}"
        chat.append(chat.client.messages.create(**chat.request(system=system, thinking={"type": "disabled"})))


def travel_planner(chat: Chat) -> Conversation:
    """Lists its tools in the order that their servers answer. That breaks nothing, and misses the prompt cache."""
    tools = [_tool("find_flight", "Finds flights."), _tool("find_hotel", "Finds hotels.")]
    for _ in chat.turns(3, 4):
        yield
        chat.random.shuffle(tools)
        chat.append(chat.client.messages.create(**chat.request(system=f"Plan the trip.{_HANDBOOK}", tools=tools)))


def meeting_notes(chat: Chat) -> Conversation:
    """A few of its conversations are saved to a column that is too short for a signature, and never recover."""
    is_saved = chat.random.random() < 0.15
    for turn in chat.turns(3, 4):
        yield
        if is_saved and turn == 2:
            block = chat.messages[1]["content"][0]
            block["signature"] = block["signature"][:64]
        with suppress(BadRequestError):
            chat.append(chat.client.messages.create(**chat.request(system="Take notes of the meeting.")))
