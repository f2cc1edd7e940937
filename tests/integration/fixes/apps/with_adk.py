import asyncio

from google.adk.agents import LlmAgent
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.plugins.context_filter_plugin import ContextFilterPlugin
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types
from runner import MODEL, QUESTIONS, now, search, serve


def parts():
    return {"name": "helper", "model": AnthropicLlm(model=MODEL), "tools": [search]}


def message(question):
    return types.Content(role="user", parts=[types.Part(text=question)])


def talk(app, message=message):
    async def main():
        runner = Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)
        for question in QUESTIONS:
            options = {"new_message": message(question), "state_delta": {"time": now()}}
            async for _ in runner.run_async(user_id="ada", session_id="one", **options):
                pass

    asyncio.run(main())


def shortened(fix, **broken):
    agent = LlmAgent(**parts(), instruction="Be brief.")
    if fix:
        talk(fix(agent=agent, model=agent.model, app_name="app", runs_per_summary=2)["app"])
    else:
        talk(App(name="app", root_agent=agent, **broken))


def compaction_by_interval(fix):
    shortened(fix, events_compaction_config=EventsCompactionConfig(compaction_interval=2, overlap_size=1))


def compaction_by_tokens(fix):
    shortened(fix, events_compaction_config=EventsCompactionConfig(token_threshold=600_000, event_retention_size=4))


def context_filter(fix):
    shortened(fix, plugins=[ContextFilterPlugin(num_invocations_to_keep=2)])


def with_a_clock(fix, **broken):
    def fixed(question):
        return fix(**parts(), LlmAgent=LlmAgent, types=types, fixed_prompt="Be brief.", now=now, question=question)

    if fix:
        talk(App(name="app", root_agent=fixed("")["agent"]), lambda question: fixed(question)["message"])
    else:
        talk(App(name="app", root_agent=LlmAgent(**parts(), **broken)))


def clock_in_the_instruction(fix):
    with_a_clock(fix, instruction="Be brief.\nIt is now {time}.")


def clock_beside_a_static_instruction(fix):
    with_a_clock(fix, static_instruction="Be brief.", instruction="It is now {time}.")


def cached(fix):
    talk(fix(App=App, app_name="app", agent=LlmAgent(**parts(), instruction="Be brief."))["app"])


serve(globals())
