"""The fix for a finding, in the terms of the caller's framework, with only what its model and platform have."""

import re
from textwrap import dedent
from typing import NamedTuple, cast

from prefixwatch.model.causes import CAUSES, CAUSES_BY_KIND, Cause
from prefixwatch.model.occurrence import Caller
from prefixwatch.recipes.frameworks import Framework, Recipe, frameworks, title_of
from prefixwatch.wire.models import supports
from prefixwatch.wire.routes import Platform

AFTER_A_400 = (
    "Resending won't help. For the rest of that conversation only, keep thinking on and set "
    'thinking.block_binding.prefix_mismatch_behavior to "drop_block", with the beta '
    "thinking-binding-controls-2026-08-01. Or strip all of its thinking. Both cost that reasoning. Then fix the edit."
)

# The owner can mend these whatever the client is: they come from gateways, accounts, or where prefixwatch is attached.
_NOT_THE_CLIENTS: tuple[Cause, ...] = (
    "changed_downstream",
    "unobserved",
    *CAUSES_BY_KIND["routing"],
    "model_changed",
    "account_changed",
    "unexplained",
)
_MOVES_TEXT: tuple[Cause, ...] = (
    "system_rerendered",
    "first_message_rewritten",
    "block_removed",
    "system_message_edited",
)
_KEEPS_CONTENT: tuple[Cause, ...] = (
    "tail_kept",
    "tool_results_rewritten",
    "tool_use_rewritten",
    "tool_call_removed",
    "media_stripped",
    "message_rewritten",
    "reserialized",
)
# Anthropic's rules for a safe fix. Each follows the words for its causes, whoever wrote the recipe.
_CAUTIONS: dict[str, tuple[Cause, ...]] = {
    "Text that others can edit, such as a file, a memory or retrieved text, goes only in a tool_result.": (
        *_MOVES_TEXT,
        "block_inserted",
    ),
    "Never keep a secret, personal data or injected text to save thinking: remove it, and the thinking after it.": (
        *_MOVES_TEXT,
        *_KEEPS_CONTENT,
    ),
    "A new system prompt or list of tools is itself an edit, so let running conversations keep what they last sent.": (
        "system_rerendered",
        "tool_set_changed",
        "tool_schema_changed",
    ),
}


class Fix(NamedTuple):
    words: str
    code: str = ""
    """Empty where there is nothing to paste."""
    language: str = ""
    """Of the code, such as `python` or `typescript`."""
    made_by: str = ""
    """The framework, library or product that made the call, with its version. Empty for Anthropic's SDK."""
    is_product: bool = False
    """Only the makers of `made_by` can apply the fix, and `words` says so."""


def fix_at(cause: Cause, caller: Caller) -> Fix:
    return fix_for(cause, caller.framework, caller.model, cast(Platform, caller.platform))


def fix_for(cause: Cause, framework: str = "", model: str = "", platform: Platform = "") -> Fix:
    """`framework` is `name/version`, as in `Caller.framework`."""
    name, _, version = framework.partition("/")
    known, made_by = frameworks().get(name or "sdk"), title_of(framework)
    if cause not in CAUSES:
        return Fix("Upgrade prefixwatch.", made_by=made_by)
    general = _recipe(frameworks()["general"], cause, model, platform)
    recipe = _recipe(known, cause, model, platform)
    words = " ".join((recipe.words or general.words).split())
    if cause in _NOT_THE_CLIENTS or recipe.causes:
        pass
    elif known is None:
        words = (
            f"{made_by} builds these requests, and prefixwatch has no recipe for it. Look for a setting that does "
            f"the following, or report this finding to its makers. {words}"
        )
    elif known.kind == "product":
        words = (
            f"This is the behaviour of {made_by}, unless a plugin or a gateway rewrites its requests. Try a later "
            "version, or report it to its makers with this finding."
        )
        return Fix(words, made_by=made_by, is_product=True)
    words = " ".join([words, *[caution for caution, causes in _CAUTIONS.items() if cause in causes]])
    if not (known and recipe.code):
        return Fix(words, made_by=made_by)
    if version and _numbers(version) < _numbers(known.tested_with):
        words += f" This code is for version {known.tested_with}, so you may need to upgrade first."
    return Fix(words, dedent(recipe.code).strip(), known.language, made_by)


def _recipe(framework: Framework | None, cause: Cause, model: str, platform: Platform) -> Recipe:
    """The first that works on this model and platform, or an empty one."""
    if framework is None:
        return Recipe(())
    for recipe in framework.fix:
        if cause in recipe.causes and all(supports(model, feature, platform) for feature in recipe.needs):
            return recipe
    return _recipe(frameworks().get(framework.extends), cause, model, platform)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
