"""A history that is trimmed to its last messages."""

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, trim_messages

model = ChatAnthropic(model="claude-fable-5-1", max_tokens=1024)
history = []
for number in range(4):
    history.append(HumanMessage(f"Question {number}?"))
    history.append(model.invoke(trim_messages(history, max_tokens=5, token_counter=len, start_on="human")))
