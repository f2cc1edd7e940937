from dataclasses import replace

from pydantic_ai import Agent
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.messages import ModelRequest, ToolReturnPart, UserPromptPart
from runner import MODEL, QUESTIONS, calendar, now, search, serve

model = f"anthropic:{MODEL}"


def talk(agent, before_turn=lambda number: None):
    history = None
    for number, question in enumerate(QUESTIONS):
        before_turn(number)
        history = agent.run_sync(question, message_history=history).all_messages()


def run(fix, processor):
    if fix:
        talk(fix(Agent=Agent, model=model, tools=[search])["agent"])
    else:
        talk(Agent(model, tools=[search], capabilities=[ProcessHistory(processor)]))


def clock_in_instructions(fix):
    agent = Agent(model, tools=[search], instructions="Be brief.")
    if fix:
        fix(agent=agent, now=now)
    else:
        agent.instructions(lambda: f"It is now {now()}.")
    talk(agent)


def keeping_recent_messages(fix):
    run(fix, lambda messages: messages[4:] if len(messages) > 12 else messages)


def middle_cut(fix):
    run(fix, lambda messages: messages[:4] + messages[8:] if len(messages) > 12 else messages)


def summarising(fix):
    summary = ModelRequest(parts=[UserPromptPart("So far, two questions were answered.")])
    run(fix, lambda messages: [summary, *messages[8:]] if len(messages) > 16 else messages)


def clearing_tool_returns(fix):
    def cleared(message):
        parts = [replace(p, content="Cleared.") if isinstance(p, ToolReturnPart) else p for p in message.parts]
        return replace(message, parts=parts)

    run(fix, lambda messages: [*map(cleared, messages[:-4]), *messages[-4:]])


def prepared_tool(fix):
    agent, turns = Agent(model, tools=[search]), []
    if fix:
        fix(agent=agent, calendar_is_allowed=lambda: len(turns) > 2, read_calendar=calendar)
    else:
        agent.tool_plain(prepare=lambda context, definition: definition if len(turns) > 2 else None)(calendar)
    talk(agent, turns.append)


def cached(fix):
    run(fix, None)


serve(globals())
