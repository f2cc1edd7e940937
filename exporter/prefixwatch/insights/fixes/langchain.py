"""Fixes for LangChain and LangGraph."""

from prefixwatch.insights.fixes.recipe import SHORTENING, Recipe, Recipes

ANY_PROVIDER = Recipes(
    {
        "system_rerendered": Recipe(
            "Replace @dynamic_prompt, or a template that is filled on each call, with a fixed system_prompt. Add what "
            "changes to the agent's state as a message.",
            """
            from langchain.agents.middleware import before_agent
            from langchain_core.messages import HumanMessage

            @before_agent
            def add_context(state, runtime):
                return {"messages": [HumanMessage(f"It is now {now()}.")]}

            agent = create_agent(model, tools, system_prompt=fixed_prompt, middleware=[add_context])
            """,
        ),
        "block_removed": Recipe(
            "A message added with request.override(messages=...) is sent once and is gone from the next request. "
            "Return it from before_model, so that it stays in the agent's state.",
            """
            from langchain.agents.middleware import before_model
            from langchain_core.messages import HumanMessage

            @before_model
            def remind(state, runtime):
                return {"messages": [HumanMessage(reminder)]}

            agent = create_agent(model, tools, middleware=[remind])
            """,
        ),
    },
    tested_with="1.9.8",
)

_COMPACT = Recipe(
    "Remove SummarizationMiddleware, trim_messages and RemoveMessage, and let the server compact the history. Keep "
    "each AIMessage whole: the summary comes back as one of its blocks.",
    """
    model = ChatAnthropic(
        model=model_name,
        betas=["compact-2026-01-12"],
        context_management={"edits": [
            {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 150_000}},
        ]},
    )
    """,
    needs_recent_model=True,
)
_CLEAR = Recipe(
    "Remove ContextEditingMiddleware and its ClearToolUsesEdit, which rewrite old messages on the client. The server "
    "can clear the same results without an edit.",
    """
    model = ChatAnthropic(
        model=model_name,
        betas=["context-management-2025-06-27"],
        context_management={"edits": [{"type": "clear_tool_uses_20250919"}]},
    )
    """,
)

RECIPES = Recipes(
    {
        **ANY_PROVIDER.by_cause,
        **dict.fromkeys(SHORTENING, _COMPACT),
        "tool_results_rewritten": _CLEAR,
        "tool_set_changed": Recipe(
            "Give the model the same tools on every call. In place of LLMToolSelectorMiddleware or "
            "request.override(tools=...), let it search for the ones that it seldom needs. If a filter enforces a "
            "permission, check that inside the tool first.",
            """
            from langchain.agents.middleware import ProviderToolSearchMiddleware

            agent = create_agent(
                model, [*tools, *seldom_used],
                middleware=[ProviderToolSearchMiddleware(searchable_tools=seldom_used)],
            )
            """,
        ),
    },
    tested_with="1.9.3",
)
