"""Fixes for the OpenAI Agents SDK, which reaches Claude through LiteLLM."""

from prefixwatch.insights.fixes.recipe import STRIPPING, Recipe, Recipes

_REPLAY = Recipe(
    "LitellmModel sends thinking back only when a reasoning effort is set. Set one, and give each hand-off a filter "
    "that leaves out the reasoning, which the next agent's prompt would invalidate.",
    """
    from agents import ModelSettings
    from openai.types.shared import Reasoning

    agent = agent.clone(model_settings=agent.model_settings.resolve(ModelSettings(reasoning=Reasoning(effort="high"))))
    """,
)

RECIPES = Recipes(
    {
        **dict.fromkeys(STRIPPING, _REPLAY),
        "prompt_swapped": Recipe(
            "A hand-off sends one agent's thinking under the next agent's instructions and tools. Filter it out, which "
            "costs that reasoning. Carry on with result.last_agent and the filtered history.",
            """
            from agents import RunConfig

            def without_reasoning(data):
                history = data.input_history
                if not isinstance(history, str):
                    history = tuple(item for item in history if item.get("type") != "reasoning")
                return data.clone(
                    input_history=history,
                    pre_handoff_items=tuple(item for item in data.pre_handoff_items if item.type != "reasoning_item"),
                    new_items=tuple(item for item in data.new_items if item.type != "reasoning_item"),
                )

            result = Runner.run_sync(agent, history, run_config=RunConfig(handoff_input_filter=without_reasoning))
            agent, history = result.last_agent, result.to_input_list(mode="normalized")
            """,
        ),
    },
    tested_with="0.30.0",
)
