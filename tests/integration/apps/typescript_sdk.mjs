// An opening message that is rebuilt on the last turn.
import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic({ baseURL: process.env.PROXY_URL });
const messages = [];
for (const question of ["One?", "Two?", "Three?"]) {
  messages.push({ role: "user", content: question });
  if (question === "Three?") messages[0].content = "One, with fresh context?";
  const reply = await client.messages.stream({ model: "claude-fable-5-1", max_tokens: 1024, messages }).finalMessage();
  messages.push({ role: "assistant", content: reply.content });
}
