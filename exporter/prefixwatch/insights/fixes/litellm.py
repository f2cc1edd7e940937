"""Fixes for LiteLLM."""

from prefixwatch.insights.fixes.recipe import SHORTENING, STRIPPING, Recipe, Recipes

_COMPACT = Recipe(
    "Stop calling trim_messages or cutting the list, and let the server compact it. Append each reply whole: the "
    "summary is in its provider_specific_fields.",
    """
    response = litellm.completion(
        model, messages, tools=tools,
        context_management={"edits": [
            {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 150_000}},
        ]},
    )
    messages.append(response.choices[0].message.model_dump())
    """,
    needs_recent_model=True,
)
_REPLAY = Recipe(
    "A message rebuilt from content and tool_calls has lost its thinking_blocks. Append the reply whole. If LiteLLM is "
    "a gateway, its client must send thinking_blocks back.",
    """
    messages.append(response.choices[0].message.model_dump())
    """,
)

RECIPES = Recipes(
    {
        "system_rerendered": Recipe(
            "The leading system messages become Claude's system prompt. Write them once, and send what changes with "
            "the question.",
            """
            if not messages:
                messages.append({"role": "system", "content": render_system_prompt()})
            messages.append({"role": "user", "content": f"It is now {now()}.\\n\\n{question}"})
            """,
        ),
        "tool_set_changed": Recipe(
            "Pass the same tools on every call. Switch them all off with tool_choice, and answer a call to one that "
            "isn't allowed yet with an error.",
            """
            response = litellm.completion(model, messages, tools=all_tools, tool_choice="auto" if use_tools else "none")
            """,
        ),
        **dict.fromkeys(SHORTENING, _COMPACT),
        "tool_results_rewritten": Recipe(
            'Leave old role: "tool" messages as they were sent, and let the server clear them.',
            """
            response = litellm.completion(
                model, messages, tools=tools,
                context_management={"edits": [{"type": "clear_tool_uses_20250919"}]},
            )
            """,
        ),
        **dict.fromkeys(STRIPPING, _REPLAY),
    },
    tested_with="1.115.1",
)
