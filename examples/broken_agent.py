"""A support agent that tells the model the time by rendering it into the system prompt on every turn."""

from datetime import datetime

from anthropic import Anthropic


class Agent:
    def __init__(self, client: Anthropic) -> None:
        self.client = client
        self.messages: list = []

    def ask(self, question: str, now: datetime) -> str:
        self.messages.append({"role": "user", "content": question})
        response = self.client.messages.create(
            model="claude-fable-5-1",
            max_tokens=4096,
            system=f"You are a support agent.\nThe time is {now:%H:%M}.",
            messages=self.messages,
        )
        self.messages.append({"role": "assistant", "content": response.content})
        return "".join(block.text for block in response.content if block.type == "text")
