"""The OpenAI Agents SDK over LiteLLM, with instructions that are rendered on every turn."""

from agents import Agent, ModelSettings, Runner, function_tool, set_tracing_disabled
from agents.extensions.models.litellm_model import LitellmModel
from openai.types.shared import Reasoning

set_tracing_disabled(True)
days = iter(["2026-12-31", "2026-12-31", "2027-01-01"])


@function_tool
def search(query: str) -> str:
    """Searches the web."""
    return f"Nothing on {query}."


agent = Agent(
    name="researcher",
    instructions=lambda context, agent: f"Today is {next(days)}.",
    model=LitellmModel("anthropic/claude-fable-5-1"),
    model_settings=ModelSettings(reasoning=Reasoning(effort="low")),
    tools=[search],
)
Runner.run_sync(agent, "Look it up.")
