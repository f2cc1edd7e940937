// Runs one application for each line of standard input, as runner.py does.
import { createInterface } from "node:readline";
import { createAnthropic } from "@ai-sdk/anthropic";
import { generateText, jsonSchema, pruneMessages, stepCountIs, tool } from "ai";

globalThis.AI_SDK_LOG_WARNINGS = false;
const model = createAnthropic({ baseURL: `${process.env.ANTHROPIC_BASE_URL}/v1` })("claude-fable-5-1");
const returning = (text) => tool({ inputSchema: jsonSchema({ type: "object", properties: {} }), execute: () => text });
const tools = { search: returning("A long result. ".repeat(100)), calendar: returning("Nothing today.") };
const stopWhen = stepCountIs(5);
let minute = 10;
const now = () => `2027-01-02 09:${minute++}`;
const ask = (messages, question) => messages.push({ role: "user", content: question });
const keep = (messages, result) => messages.push(...(result.responseMessages ?? result.response.messages));

async function talk(turn) {
  const messages = [];
  for (let number = 0; number < 6; number++) await turn(messages, `Question ${number}?`, number);
  return messages;
}

const shortened = (shorten) => (fix) =>
  talk(async (messages, question) => {
    ask(messages, question);
    const sent = !fix && messages.length > 16 ? shorten(messages) : messages;
    keep(messages, await (fix ? fix({ messages }) : generateText({ model, tools, stopWhen, messages: sent })));
  });

const cleared = (message) => ({
  ...message,
  content: message.content.map((part) => ({ ...part, output: { type: "text", value: "Cleared." } })),
});

const applications = {
  cached: shortened(null),
  clock_in_the_prompt: (fix) =>
    talk(async (messages, question) => {
      if (fix) return keep(messages, await fix({ messages, question, now, fixedPrompt: "Be brief." }));
      ask(messages, question);
      keep(messages, await generateText({ model, tools, messages, stopWhen, system: `It is now ${now()}.` }));
    }),

  async active_tools(fix) {
    const history = await talk(async (messages, question, number) => {
      const activeTools = number < 2 ? ["calendar"] : ["search", "calendar"];
      ask(messages, question);
      const isActive = (name) => activeTools.includes(name);
      const options = { model, tools, messages, stopWhen, activeTools };
      keep(messages, await (fix ? fix({ messages, isActive }) : generateText(options)));
    });
    if (JSON.stringify(history.slice(0, 8)).includes("A long result")) throw new Error("an inactive tool ran");
  },

  pruning_tool_calls: shortened((messages) => pruneMessages({ messages, toolCalls: "before-last-6-messages" })),
  clearing_tool_results: shortened((messages) => messages.with(2, cleared(messages[2]))),
  window: shortened((messages) => messages.slice(8)),
  middle_cut: shortened((messages) => messages.toSpliced(4, 4)),
  summarising: shortened((messages) => [{ role: "user", content: "So far, two answers." }, ...messages.slice(9)]),

  pruning_reasoning: (fix) =>
    talk(async (messages, question) => {
      ask(messages, question);
      if (fix) return fix({ messages });
      const pruned = pruneMessages({ messages, reasoning: "all" });
      keep(messages, await generateText({ model, tools, stopWhen, messages: pruned }));
    }),
};

const AsyncFunction = (async () => {}).constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const [name, code] = JSON.parse(line);
  const fix = (more) => {
    const names = { generateText, model, tools, stopWhen, ...more };
    return new AsyncFunction(...Object.keys(names), `${code}\nreturn result;`)(...Object.values(names));
  };
  const error = await applications[name](code ? fix : null).then(() => "", (error) => error.stack);
  console.log(JSON.stringify([error, []]));
}
