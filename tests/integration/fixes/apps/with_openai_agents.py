from agents import Agent, ModelSettings, Runner, function_tool, set_tracing_disabled
from agents.extensions.models.litellm_model import LitellmModel
from openai.types.shared import Reasoning
from runner import MODEL, QUESTIONS, search, serve

set_tracing_disabled(True)
model, tools = LitellmModel(f"anthropic/{MODEL}"), [function_tool(search)]


def default_settings(fix):
    agent, history = Agent("Researcher", instructions="Be brief.", model=model, tools=tools), []
    if fix:
        agent = fix(agent=agent)["agent"]
    for question in QUESTIONS:
        history = Runner.run_sync(agent, [*history, {"role": "user", "content": question}]).to_input_list()


def hand_off(fix):
    shared = {"model": model, "model_settings": ModelSettings(reasoning=Reasoning(effort="high"))}
    researcher = Agent("Researcher", instructions="Look things up.", tools=tools, **shared)
    agent, history = Agent("Triage", instructions="Pass the question on.", handoffs=[researcher], **shared), []
    for question in QUESTIONS:
        history = [*history, {"role": "user", "content": question}]
        if fix:
            names = fix(Runner=Runner, agent=agent, history=history)
            agent, history = names["agent"], names["history"]
        else:
            result = Runner.run_sync(agent, history)
            agent, history = result.last_agent, result.to_input_list()


serve(globals())
