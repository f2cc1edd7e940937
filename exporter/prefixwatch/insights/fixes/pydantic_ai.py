"""Fixes for pydantic-ai."""

from prefixwatch.insights.fixes.recipe import SHORTENING, Recipe, Recipes

_COMPACT = Recipe(
    "Remove the history processor (ProcessHistory or history_processors) that drops or summarises messages, and let "
    "the API compact them, which needs AnthropicModel. If a summary fails, the run raises UnexpectedModelBehavior and "
    "the history is kept.",
    """
    from pydantic_ai.capabilities import CompactionThreshold, NativeCompaction

    agent = Agent(model, tools=tools, capabilities=[CompactionThreshold(tokens=150_000), NativeCompaction()])
    """,
    needs_recent_model=True,
)

RECIPES = Recipes(
    {
        "system_rerendered": Recipe(
            "Instructions are rendered for every request. With on_change='append' the first value stays in the prompt, "
            "and changes are appended. Text that others can edit goes in the user prompt instead.",
            """
            @agent.instructions(name="time", on_change="append")
            def current_time() -> str:
                return f"It is now {now()}."
            """,
        ),
        **dict.fromkeys(SHORTENING, _COMPACT),
        "tool_results_rewritten": Recipe(
            "Remove the history processor that shortens old tool returns, and let the server clear them, which needs "
            "AnthropicModel.",
            """
            agent = Agent(model, tools=tools, model_settings={
                "anthropic_betas": ["context-management-2025-06-27"],
                "anthropic_context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]},
            })
            """,
        ),
        "tool_set_changed": Recipe(
            "A prepare function or a filtered toolset changes the list of tools. Always offer the tool, and refuse a "
            "call that comes too early. A tool that is only seldom needed can take defer_loading=True instead.",
            """
            from pydantic_ai import ModelRetry

            @agent.tool_plain
            def calendar() -> str:
                if not calendar_is_allowed():
                    raise ModelRetry("The calendar isn't available yet.")
                return read_calendar()
            """,
        ),
    },
    tested_with="2.85.0",
)
