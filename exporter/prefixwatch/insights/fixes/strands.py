"""Fixes for Strands Agents."""

from prefixwatch.insights.fixes.recipe import SHORTENING, Recipe, Recipes

_COMPACT = Recipe(
    "SlidingWindowConversationManager, the default, and SummarizingConversationManager both edit the history. With "
    "AnthropicModel, this context manager has the API write the summary. With BedrockModel, or when that summary "
    "fails, Strands writes its own, which is still an edit. There, remove the reasoningContent blocks of the kept "
    "messages after each cut, which costs that reasoning.",
    """
    from strands.context_manager import Offload

    summarise = Offload.summarize("*").when(context_utilization="70%", preserve_recent=4)
    agent = Agent(
        model=model, tools=tools, system_prompt=system_prompt,
        # The archive puts a reference in front of the kept turns, which is an edit.
        context_manager={"strategies": [summarise], "archive": False},
    )
    """,
    needs_recent_model=True,
)

RECIPES = Recipes(
    {
        "system_rerendered": Recipe(
            "Leave agent.system_prompt as it was when the conversation began, and send what changes with the question.",
            """
            result = agent([{"text": f"It is now {now()}."}, {"text": question}])
            """,
        ),
        **dict.fromkeys(SHORTENING, _COMPACT),
        "block_inserted": _COMPACT._replace(
            words="After a summary, the context manager's archive adds a reference in front of the kept turns, with "
            'context_manager="auto" too. If that is the added block, switch the archive off. Append anything of your '
            "own at the end of agent.messages."
        ),
        "prompt_swapped": _COMPACT._replace(
            words="SummarizingConversationManager replays the history under its own prompt. If that is the caller, use "
            "this context manager with AnthropicModel, so that the API writes the summary. Before you hand messages "
            "to another agent, remove their reasoningContent blocks, which costs that reasoning."
        ),
        "tool_results_rewritten": Recipe(
            "The sliding window, and Offload strategies that wait for a result to age, change results that the model "
            "has read. Shorten each one as it arrives, to as much as the model needs.",
            """
            from strands.context_manager import Offload

            shorten = Offload.truncate("tool_results", {"preview_tokens": 1000}).when(block_threshold=2500)
            summarise = Offload.summarize("*").when(context_utilization="70%", preserve_recent=4)
            agent = Agent(
                model=model, tools=tools, system_prompt=system_prompt,
                context_manager={"strategies": [shorten, summarise], "archive": False},
            )
            """,
        ),
    },
    tested_with="1.72.0",
)
