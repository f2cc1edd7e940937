"""Run `pytest examples`. The broken agent's test fails on purpose, to show the diagnosis."""

from datetime import datetime

import broken_agent
import mended_agent
import pytest

from prefixwatch.testing import Reply


@pytest.mark.parametrize("module", [broken_agent, mended_agent], ids=["broken", "mended"])
def test_the_agent_keeps_its_history(prefix_guard, module):
    prefix_guard.script("It ships today.", Reply("By Friday.", thinking_tokens=300))
    agent = module.Agent(prefix_guard.client())
    assert agent.ask("Where is my order?", datetime(2027, 1, 1, 9, 0)) == "It ships today."
    assert agent.ask("When will it arrive?", datetime(2027, 1, 1, 9, 1)) == "By Friday."
