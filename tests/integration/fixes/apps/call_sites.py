"""Calls each framework in each of its ways, and prints what the tap saw on the stack."""

import asyncio
import json

import strands
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langgraph.graph import START, MessagesState, StateGraph
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.llms.anthropic import Anthropic, utils
from pydantic_ai import Agent
from runner import MODEL
from strands.models.anthropic import AnthropicModel

from prefixwatch.taps import in_process

QUESTION = {"messages": [("user", "Why?")]}
chat = ChatAnthropic(model=MODEL)
# LlamaIndex calls this type, which the SDK has since made a union.
utils.MessageParam = dict


def langgraph_sync():
    create_agent(chat).invoke(QUESTION)


async def langgraph_async():
    await create_agent(chat).ainvoke(QUESTION)


async def langgraph_async_stream():
    async for _ in create_agent(chat).astream(QUESTION, stream_mode="messages"):
        pass


def side_by_side():
    graph = StateGraph(MessagesState)
    for name in "ab":
        graph.add_node(name, create_agent(chat)).add_edge(START, name)
    return graph.compile()


def langgraph_parallel():
    side_by_side().invoke(QUESTION)


async def langgraph_parallel_async():
    await side_by_side().ainvoke(QUESTION)


def pydantic_ai_sync():
    Agent(f"anthropic:{MODEL}").run_sync("Why?")


async def pydantic_ai_async():
    await Agent(f"anthropic:{MODEL}").run("Why?")


async def pydantic_ai_stream():
    async with Agent(f"anthropic:{MODEL}").run_stream("Why?") as result:
        await result.get_output()


def strands_agent():
    return strands.Agent(AnthropicModel(model_id=MODEL, max_tokens=1024), callback_handler=None)


def strands_sync():
    strands_agent()("Why?")


async def strands_async():
    await strands_agent().invoke_async("Why?")


def llama_index_sync():
    Anthropic(model="claude-sonnet-5-5").chat([ChatMessage(content="Why?")])


async def llama_index_async():
    await Anthropic(model="claude-sonnet-5-5").achat([ChatMessage(content="Why?")])


async def llama_index_agent():
    await FunctionAgent(llm=Anthropic(model="claude-sonnet-5-5")).run("Why?")


# The spy must not be taken for the application's code, so it is compiled under a library's name.
SPY = "lambda skip: seen.append(site := call_site(skip + 1)) or site"
seen, results = [], {}
in_process.call_site = eval(SPY, {"__name__": "prefixwatch", "seen": seen, "call_site": in_process.call_site})
for name, function in list(globals().items()):
    if name.endswith(("sync", "stream", "parallel", "index_agent")):
        asyncio.run(function()) if asyncio.iscoroutinefunction(function) else function()
        results[name] = [[site.framework, *site.frames] for site in seen]
        seen.clear()
print(json.dumps(results))
