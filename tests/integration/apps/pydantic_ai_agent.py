"""Instructions that are rendered on every run."""

from pydantic_ai import Agent

agent = Agent("anthropic:claude-fable-5-1")
days = iter(["2026-12-31", "2026-12-31", "2027-01-01"])


@agent.instructions
def today() -> str:
    return f"Today is {next(days)}."


history = None
for question in ("One?", "Two?", "Three?"):
    history = agent.run_sync(question, message_history=history).all_messages()
