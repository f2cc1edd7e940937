import asyncio

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import BaseMemoryBlock, Memory
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.llms.anthropic import Anthropic, utils
from runner import QUESTIONS, now, search, serve

utils.MessageParam = dict  # LlamaIndex calls this type, which the SDK has since made a union.
MODEL = "claude-opus-5-5"  # LlamaIndex refuses a model that it doesn't list.


def new_llm():
    return Anthropic(model=MODEL, thinking_dict={"type": "adaptive", "display": "summarized"})


def talk(agent, memory=None):
    async def main():
        for question in QUESTIONS:
            await agent.run(question, memory=memory)

    memory = memory or Memory.from_defaults(token_limit=10**6)
    asyncio.run(main())


def agent_with(llm):
    return FunctionAgent(llm=llm, system_prompt="Be brief.", tools=[search])


def default_thinking(fix):
    talk(agent_with(fix(Anthropic=Anthropic, model_name=MODEL)["llm"] if fix else Anthropic(model=MODEL)))


def small_memory(fix):
    llm = new_llm()
    talk(agent_with(llm), fix(llm=llm, session_id="one")["memory"] if fix else Memory.from_defaults())


class Notes(BaseMemoryBlock[str]):
    async def _aget(self, messages=None, **_):
        return f"A note from {now()}."

    async def _aput(self, messages):
        pass


class NoteRetriever(BaseRetriever):
    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(text=f"A note from {now()}."))]


def with_notes(fix, insert_method):
    if fix:
        names = {"llm": new_llm(), "retriever": NoteRetriever(), "fixed_prompt": "Be brief.", "tools": [search]}
        return talk(fix(FunctionAgent=FunctionAgent, **names)["agent"])
    memory = Memory.from_defaults(token_limit=10**6, memory_blocks=[Notes(name="notes")], insert_method=insert_method)
    return talk(agent_with(new_llm()), memory)


def memory_in_the_prompt(fix):
    with_notes(fix, "system")


def memory_in_the_question(fix):
    with_notes(fix, "user")


def cached(fix):
    talk(agent_with(fix(llm=new_llm())["llm"]))


serve(globals())
