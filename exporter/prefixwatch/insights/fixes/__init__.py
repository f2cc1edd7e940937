"""The fix for a finding, in the terms of the framework that made the call."""

import re
from textwrap import dedent
from typing import NamedTuple

from prefixwatch.insights.fixes import ai_sdk, crewai, langchain, litellm, openai_agents, pydantic_ai, sdk, strands
from prefixwatch.insights.fixes.recipe import Recipe, Recipes
from prefixwatch.model.causes import CAUSES, CAUSES_BY_KIND, Cause, describe
from prefixwatch.wire.frameworks import parse_framework
from prefixwatch.wire.models import runs_check

RECIPES: dict[str, Recipes] = {
    "ai-sdk": ai_sdk.RECIPES,
    "ai-sdk-anthropic": ai_sdk.RECIPES._replace(tested_with="3.0.146"),
    "crewai": crewai.RECIPES,
    "langchain-anthropic": langchain.RECIPES,
    "langchain-core": langchain.ANY_PROVIDER,
    "litellm": litellm.RECIPES,
    "openai-agents": openai_agents.RECIPES,
    "pydantic-ai": pydantic_ai.RECIPES,
    "strands-agents": strands.RECIPES,
}
# The owner can mend these whatever the client is: they come from gateways, accounts, or where prefixwatch is attached.
_NOT_THE_CLIENTS: tuple[Cause, ...] = ("changed_downstream", "unobserved", *CAUSES_BY_KIND["routing"])


class Fix(NamedTuple):
    words: str
    code: str = ""
    """Empty where there is nothing to paste."""
    language: str = ""
    """Of the code: `python` or `typescript`."""
    made_by: str = ""
    """The framework or product that made the call, with its version. Empty for a plain SDK."""
    is_product: bool = False
    """Only the makers of `made_by` can apply the fix, and `words` says so."""


def fix_for(cause: Cause, framework: str = "", model: str = "") -> Fix:
    """`framework` is `name/version`, as in `Caller.framework`. An older `model` gets a fix that it accepts."""
    known, version = parse_framework(framework)
    made_by = f"{known.title} {version}".strip() if known else ""
    advice = describe(cause)
    if known and known.is_product and cause in CAUSES and cause not in _NOT_THE_CLIENTS:
        words = (
            f"This is the behaviour of {made_by}, unless a plugin or a gateway rewrites its requests. Try a later "
            "version, or report it to its makers with this finding."
        )
        return Fix(words, made_by=made_by, is_product=True)

    # Code for the plain SDK can't be pasted into a framework, so one without a recipe gets words alone.
    recipes = RECIPES.get(known.name, Recipes({})) if known else sdk.RECIPES
    recipe = recipes.by_cause.get(cause, Recipe())
    is_older_model = model and not runs_check(model)
    if is_older_model and recipe.needs_recent_model:
        recipe = Recipe()
    words = recipe.words or (is_older_model and advice.on_older_models) or advice.fix
    if recipe.code and version and _numbers(version) < _numbers(recipes.tested_with):
        words += f" This code is for version {recipes.tested_with}, so you may need to upgrade first."
    return Fix(words, dedent(recipe.code).strip(), recipes.language if recipe.code else "", made_by)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
