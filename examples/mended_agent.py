"""The same agent, mended: the system prompt never changes, and the time is appended."""

from datetime import datetime

from anthropic import Anthropic


class Agent:
    def __init__(self, client: Anthropic) -> None:
        self.client = client
        self.messages: list = []

    def ask(self, question: str, now: datetime) -> str:
        self.messages.append({"role": "user", "content": question})
        self.messages.append({"role": "system", "content": f"The time is {now:%H:%M}."})
        response = self.client.messages.create(
            model="claude-fable-5-1",
            max_tokens=4096,
            system="You are a support agent.",
            messages=self.messages,
        )
        self.messages.append({"role": "assistant", "content": response.content})
        return "".join(block.text for block in response.content if block.type == "text")
