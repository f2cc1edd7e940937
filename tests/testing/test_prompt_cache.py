"""The stand-in's prompt cache against the documented rules. The system prompt is 1,000 tokens, a message 100."""

import anthropic
import pytest

from prefixwatch.testing import StandIn
from prefixwatch.testing.prompt_cache import PromptCache
from support.traffic import assistant, call, image, result, text, user
from support.watch import MODEL

MARKER = {"type": "ephemeral"}
SYSTEM, QUESTION = text("s" * 4000) | {"cache_control": MARKER}, user("q" * 400)


class Api:
    def __init__(self):
        self.time, self.stand_in = 0, StandIn()
        self.stand_in.prompt_cache = PromptCache(lambda: self.time)

    def use(self, after=0, **changes):
        """Tokens read and written."""
        self.time += after
        request = {"model": MODEL, "max_tokens": 9, "system": [SYSTEM], "messages": [QUESTION], "cache_control": MARKER}
        usage = self.stand_in.client().beta.messages.create(**request | changes).usage
        return usage.cache_read_input_tokens, usage.cache_creation_input_tokens


@pytest.mark.parametrize(
    ("changes", "read"),
    [
        ({"max_tokens": 5, "tool_choice": {"type": "auto"}, "output_config": {"effort": "high"}}, 1100),
        ({"tool_choice": {"type": "none"}}, 1000),
        ({"output_config": {"effort": "low"}}, 1000),
        ({"thinking": {"type": "disabled"}}, 1000),
        ({"messages": [QUESTION, assistant("Yes."), user(image())]}, 1000),
        ({"speed": "fast"}, 0),
        ({"model": "claude-opus-5-5"}, 0),
        ({"after": 300}, 1100),
        ({"after": 301}, 0),
    ],
)
def test_a_change_costs_its_own_part_and_those_after_it(changes, read):
    api = Api()
    assert api.use() == (0, 1100)
    assert api.use(**changes)[0] == read


def test_only_what_stands_before_a_marker_and_is_long_enough_is_cached():
    assert Api().use(cache_control=None) == (0, 1000)
    assert Api().use(cache_control=None, system=SYSTEM["text"]) == (0, 0)
    assert Api().use(model="claude-haiku-4-5") == (0, 0)


def test_a_read_renews_an_entry_and_one_can_live_an_hour():
    api = Api()
    assert [api.use(after=200, max_tokens=0)[0] for _ in range(3)] == [0, 1100, 1100]
    hour = {"system": "h" * 4000, "cache_control": MARKER | {"ttl": "1h"}}
    assert [api.use(after, **hour)[0] for after in (0, 3600, 3601)] == [0, 1100, 0]


@pytest.mark.parametrize(("texts", "read"), [(18, 1100), (19, 1000)])
def test_a_marker_looks_back_20_positions_and_a_run_of_calls_is_one(texts, read):
    api, calls = Api(), [call() for _ in range(30)]
    api.use()
    turn = [assistant(*calls), user(*[result(each, "Done.") for each in calls], *["More."] * texts)]
    assert api.use(messages=[QUESTION, *turn])[0] == read


def test_a_fifth_marker_is_refused():
    with pytest.raises(anthropic.BadRequestError, match="Found 5"):
        Api().use(system=[SYSTEM] * 4)
