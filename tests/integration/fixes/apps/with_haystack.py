from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage
from haystack.hooks.compaction import (
    CompactionHook,
    SlidingWindowCompactor,
    SummarizationCompactor,
    ToolResultPruningCompactor,
)
from haystack.tools import create_tool_from_function
from haystack_integrations.components.generators.anthropic import AnthropicChatGenerator
from runner import MODEL, QUESTIONS, search, serve


def parts():
    return {"chat_generator": AnthropicChatGenerator(model=MODEL), "tools": [create_tool_from_function(search)]}


def compacting(compactor):
    return Agent(**parts(), hooks={"before_llm": [CompactionHook(compactor, context_window=800_000)]})


def talk(agent):
    messages = []
    for question in QUESTIONS:
        messages = agent.run(messages=[*messages, ChatMessage.from_user(question)])["messages"]


def pruning(fix):
    talk(fix(Agent=Agent, **parts())["agent"] if fix else compacting(ToolResultPruningCompactor()))


def shortened(fix, compactor):
    talk(compacting(fix(compactor=compactor)["compactor"] if fix else compactor))


def sliding_window(fix):
    shortened(fix, SlidingWindowCompactor())


def summariser(fix):
    shortened(fix, SummarizationCompactor(AnthropicChatGenerator(model=MODEL)))


serve(globals())
