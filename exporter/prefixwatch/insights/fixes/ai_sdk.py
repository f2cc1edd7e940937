"""Fixes for the Vercel AI SDK."""

from prefixwatch.insights.fixes.recipe import SHORTENING, STRIPPING, Recipe, Recipes

_SHORTEN = Recipe(
    "Remove pruneMessages, and any prepareStep that slices or rewrites messages. The server can clear old tool calls "
    "and compact the history without an edit. Store the response messages whole: the summary is among them.",
    """
    const result = await generateText({
      model, tools, messages, stopWhen,
      providerOptions: { anthropic: { contextManagement: { edits: [
        { type: 'clear_tool_uses_20250919' },
        { type: 'compact_20260112', trigger: { type: 'input_tokens', value: 150_000 } },
      ] } } },
    });
    """,
    needs_recent_model=True,
)
_CLEAR = Recipe(
    "Remove pruneMessages, and any prepareStep that rewrites old tool calls or results. The server can clear them "
    "without an edit.",
    """
    const result = await generateText({
      model, tools, messages, stopWhen,
      providerOptions: { anthropic: { contextManagement: { edits: [{ type: 'clear_tool_uses_20250919' }] } } },
    });
    """,
)
_REPLAY = Recipe(
    "pruneMessages with a reasoning option removes thinking, and so does storing only result.text. Append the "
    "messages of every step.",
    """
    const result = await generateText({ model, tools, messages, stopWhen });
    messages.push(...(result.responseMessages ?? result.response.messages));
    """,
)

RECIPES = Recipes(
    {
        "system_rerendered": Recipe(
            "Keep system (or instructions) the same for the whole conversation, in prepareStep too, and send what "
            "changes with the question.",
            """
            messages.push({ role: 'user', content: `It is now ${now()}.\\n\\n${question}` });
            const result = await generateText({ model, tools, messages, stopWhen, system: fixedPrompt });
            """,
        ),
        "tool_set_changed": Recipe(
            "activeTools changes the list of tools that is sent. Remove it, send every tool on every step, and refuse "
            "a call to one that isn't active.",
            """
            const guard = ([name, tool]) => [name, {
              ...tool,
              execute: tool.execute && ((input, options) => {
                if (!isActive(name)) throw new Error(`${name} isn't available yet.`);
                return tool.execute(input, options);
              }),
            }];
            const result = await generateText({
              model, messages, stopWhen,
              tools: Object.fromEntries(Object.entries(tools).map(guard)),
            });
            """,
        ),
        **dict.fromkeys(SHORTENING, _SHORTEN),
        "tool_call_removed": _CLEAR,
        "tool_results_rewritten": _CLEAR,
        **dict.fromkeys(STRIPPING, _REPLAY),
    },
    tested_with="6.0.347",
    language="typescript",
)
