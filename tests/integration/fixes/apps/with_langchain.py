import asyncio

from langchain.agents import create_agent
from langchain.agents.middleware import (
    ClearToolUsesEdit,
    ContextEditingMiddleware,
    SummarizationMiddleware,
    dynamic_prompt,
    wrap_model_call,
)
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, trim_messages
from langchain_core.tools import tool
from runner import MODEL, QUESTIONS, calendar, now, search, serve

model, tools = ChatAnthropic(model=MODEL), [tool(search)]
loop = asyncio.new_event_loop()


def talk(agent, also_async):
    messages = []
    for number, question in enumerate(QUESTIONS):
        state = {"messages": [*messages, HumanMessage(question)]}
        state = loop.run_until_complete(agent.ainvoke(state)) if also_async and number % 2 else agent.invoke(state)
        messages = state["messages"]


def run(fix, middleware, **names):
    if not fix:
        return talk(create_agent(model, tools, middleware=[middleware]), also_async=False)
    names = fix(
        create_agent=create_agent, ChatAnthropic=ChatAnthropic, model=model, model_name=MODEL, tools=tools, **names
    )
    return talk(names.get("agent") or create_agent(names["model"], tools), also_async=True)


def clock_in_a_dynamic_prompt(fix):
    run(fix, dynamic_prompt(lambda request: f"Be brief.\nIt is now {now()}."), now=now, fixed_prompt="Be brief.")


def reminder_on_the_request(fix):
    @wrap_model_call
    def remind(request, handler):
        return handler(request.override(messages=[*request.messages, HumanMessage("Cite your sources.")]))

    run(fix, remind, reminder="Cite your sources.")


def summarisation(fix):
    run(fix, SummarizationMiddleware(model, trigger=("messages", 10), keep=("messages", 4)))


def trimming(fix):
    @wrap_model_call
    def trim(request, handler):
        kept = trim_messages(request.messages, max_tokens=8, token_counter=len, start_on="human")
        return handler(request.override(messages=kept))

    run(fix, trim)


def middle_cut(fix):
    @wrap_model_call
    def cut(request, handler):
        messages = request.messages
        return handler(request.override(messages=messages[:4] + messages[8:] if len(messages) > 12 else messages))

    run(fix, cut)


def clearing_tool_results(fix):
    run(fix, ContextEditingMiddleware(edits=[ClearToolUsesEdit(trigger=10_000, keep=1)]))


def tools_chosen_per_call(fix):
    late = tool(calendar)

    @wrap_model_call(tools=[late])
    def choose(request, handler):
        return handler(request.override(tools=[*tools, late] if len(request.messages) > 6 else tools))

    run(fix, choose, seldom_used=[late])


def cached(fix):
    run(fix, None)


serve(globals())
