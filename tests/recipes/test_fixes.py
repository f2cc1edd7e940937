"""Which fix is chosen. The code is executed in test_sdk_fixes.py and integration/fixes."""

import pytest

from prefixwatch.model.causes import CAUSES
from prefixwatch.recipes.fixes import fix_for
from prefixwatch.recipes.frameworks import frameworks


def test_a_framework_gets_its_own_terms():
    fix = fix_for("tool_set_changed", "ai-sdk/7.1.21")
    assert (fix.made_by, fix.language) == ("Vercel AI SDK 7.1.21", "typescript")
    assert "activeTools" in fix.words


def test_a_product_is_named_and_gets_no_code():
    fix = fix_for("system_message_edited", "claude-code/2.1.358")
    assert (fix.is_product, fix.code) == (True, "")
    assert "Claude Code 2.1.358" in fix.words


@pytest.mark.parametrize("cause", ["unobserved", "changed_downstream", "organization_binding_mismatch"])
def test_a_product_isnt_blamed_for_what_its_owner_set_up(cause):
    fix = fix_for(cause, "opencode/1.4.0")
    assert (fix.is_product, fix.words, fix.code) == (False, fix_for(cause).words, "")


def test_a_framework_with_no_recipe_isnt_given_code_for_the_sdk():
    fix = fix_for("rolling_truncation", "boto3/1.40.0")
    assert (fix.words, fix.code) == (fix_for("rolling_truncation").words, "")


def test_an_unknown_library_is_named_and_gets_words_alone():
    fix = fix_for("block_removed", "gptme/0.31.0")
    assert (fix.made_by, fix.code) == ("gptme 0.31.0", "")
    assert fix.words.startswith("gptme 0.31.0 builds these requests")
    assert fix.words.endswith(fix_for("block_removed").words)


@pytest.mark.parametrize(("version", "is_older"), [("2.9.0", True), ("2.85.0", False), ("2.100.0rc1", False)])
def test_an_older_version_is_told_that_it_may_lack_the_feature(version, is_older):
    assert ("upgrade first" in fix_for("system_rerendered", f"pydantic-ai/{version}").words) == is_older


def printed(model="", platform=""):
    """The cause and the whole text of every fix."""
    for framework in ["", "unknown", *frameworks()]:
        for cause in CAUSES:
            fix = fix_for(cause, framework, model, platform)
            if not fix.is_product:
                yield cause, f"{fix.words}\n{fix.code}"


ON_DEMAND = ("compact-2026-09-04", "NativeCompaction", "Offload.summarize")
SYSTEM_MESSAGES = ("clear_at", 'role: "system"', "on_change")


@pytest.mark.parametrize(
    ("model", "platform", "lacking"),
    [
        ("claude-sonnet-4-5", "", ("compact-", "compact_2", "tool_addition", *ON_DEMAND, *SYSTEM_MESSAGES)),
        ("claude-fable-5-1", "bedrock", ("tool_addition", "file_id", *ON_DEMAND, *SYSTEM_MESSAGES)),
        ("claude-fable-5-2", "bedrock-mantle", ("inline-tools", "file_id", *ON_DEMAND)),
        ("claude-fable-5-1", "vertex", ("inline-tools", "file_id")),
    ],
)
def test_nothing_is_offered_that_the_model_or_the_platform_lacks(model, platform, lacking):
    assert all(any(feature in text for _, text in printed()) for feature in lacking)
    assert {(cause, each) for cause, text in printed(model, platform) for each in lacking if each in text} == set()


@pytest.mark.parametrize("model", ["claude-fable-5-1", "claude-sonnet-4-5"])
def test_every_fix_keeps_anthropics_rules(model):
    for cause, text in printed(model):
        if cause in ("system_rerendered", "first_message_rewritten", "block_removed"):
            assert "goes only in a tool_result" in text
        if cause in ("message_rewritten", "tool_results_rewritten", "media_stripped", "block_removed"):
            assert "Never keep a secret" in text
        if cause in ("system_rerendered", "tool_set_changed", "tool_schema_changed"):
            assert "running conversations keep what they last sent" in text
        if "tool_choice" in text and cause != "parameter_changed":
            assert "writes the cached messages again" in text


def test_every_cause_has_general_words_that_work_anywhere():
    general = [recipe for recipe in frameworks()["general"].fix if not recipe.needs]
    assert {cause for recipe in general for cause in recipe.causes} == CAUSES.keys()
    assert fix_for("new_reason").words == "Upgrade prefixwatch."
