from functools import partial

import strands
from runner import MODEL, QUESTIONS, now, search, serve
from strands.agent.conversation_manager import SlidingWindowConversationManager, SummarizingConversationManager
from strands.context_manager import Offload
from strands.models.anthropic import AnthropicModel

Agent = partial(strands.Agent, callback_handler=None)


def parts():
    model = AnthropicModel(model_id=MODEL, max_tokens=1024)
    return {"model": model, "tools": [strands.tool(search)], "system_prompt": "Be brief."}


def run(fix, **broken):
    agent = fix(Agent=Agent, **parts())["agent"] if fix else Agent(**parts(), **broken)
    for question in QUESTIONS:
        agent(question)


def clock_in_the_prompt(fix):
    agent = Agent(**parts())
    for question in QUESTIONS:
        if fix:
            fix(agent=agent, now=now, question=question)
        else:
            agent.system_prompt = f"Be brief.\nIt is now {now()}."
            agent(question)


def sliding_window(fix):
    run(fix, conversation_manager=SlidingWindowConversationManager(window_size=8, should_truncate_results=False))


def pinned_window(fix):
    run(fix, conversation_manager=SlidingWindowConversationManager(12, should_truncate_results=False, pin_first=4))


def summariser(fix):
    manager = SummarizingConversationManager(0.5, preserve_recent_messages=4, proactive_compression=True)
    run(fix, conversation_manager=manager)


def automatic_context(fix):
    run(fix, context_manager="auto")


def dropping_old_results(fix):
    run(fix, context_manager={"strategies": [Offload.drop("tool_results").when(preserve_recent=1)]})


def cached(fix):
    agent = fix(agent=Agent(**parts()))["agent"]
    for question in QUESTIONS:
        agent(question)


serve(globals())
