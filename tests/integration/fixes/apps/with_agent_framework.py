import asyncio

from agent_framework import Agent, SelectiveToolCallCompactionStrategy, SlidingWindowStrategy, SummarizationStrategy
from agent_framework.anthropic import AnthropicClient
from runner import MODEL, QUESTIONS, now, search, serve


def parts():
    return {"client": AnthropicClient(model=MODEL), "instructions": "Be brief.", "tools": [search]}


def talk(agent, ask):
    async def main():
        session = agent.create_session()
        for question in QUESTIONS:
            await ask(question, session=session)

    asyncio.run(main())


def shortened(fix, strategy):
    agent = fix(Agent=Agent, **parts())["agent"] if fix else Agent(**parts(), compaction_strategy=strategy)
    talk(agent, agent.run)


def sliding_window(fix):
    shortened(fix, SlidingWindowStrategy(keep_last_groups=6))


def summariser(fix):
    shortened(fix, SummarizationStrategy(client=AnthropicClient(model=MODEL), target_count=4, threshold=6))


def few_tool_calls(fix):
    shortened(fix, SelectiveToolCallCompactionStrategy(keep_last_tool_call_groups=1))


def clock_in_the_options(fix):
    def ask(question, session):
        if fix:
            return fix(agent=agent, now=now, session=session)["ask"](question)
        return agent.run(question, session=session, options={"instructions": f"It is now {now()}."})

    agent = Agent(**parts())
    talk(agent, ask)


def cached(fix):
    agent = fix(agent=Agent(**parts()))["agent"]
    talk(agent, agent.run)


serve(globals())
