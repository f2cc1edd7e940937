"""Which fix is chosen. The code is executed in test_sdk_fixes.py and integration/fixes."""

import pytest

from prefixwatch.insights.fixes import RECIPES, fix_for
from prefixwatch.model.causes import CAUSES, describe
from prefixwatch.wire.frameworks import FRAMEWORKS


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
    assert (fix.is_product, fix.words, fix.code) == (False, describe(cause).fix, "")


def test_a_framework_with_no_recipe_isnt_given_code_for_the_sdk():
    fix = fix_for("rolling_truncation", "llama-index/0.14.26")
    assert (fix.words, fix.code) == (describe("rolling_truncation").fix, "")


def test_an_unknown_framework_is_taken_for_the_sdk():
    assert fix_for("block_removed", "from-a-newer-version/1") == fix_for("block_removed")


@pytest.mark.parametrize(("version", "is_older"), [("2.9.0", True), ("2.85.0", False), ("2.100.0rc1", False)])
def test_an_older_version_is_told_that_it_may_lack_the_feature(version, is_older):
    assert ("upgrade first" in fix_for("system_rerendered", f"pydantic-ai/{version}").words) == is_older


@pytest.mark.parametrize("framework", ["", *RECIPES])
def test_an_older_model_isnt_offered_what_it_would_reject(framework):
    for cause in CAUSES.keys() - {"system_message_edited"}:
        fix = fix_for(cause, framework, "claude-sonnet-4-5")
        for feature in ("compact", "clear_at", "tool_addition", 'role: "system"'):
            assert feature not in fix.words + fix.code, cause


def test_every_cause_has_words_under_every_framework():
    assert RECIPES.keys() <= {framework.name for framework in FRAMEWORKS}
    assert all(fix_for(cause, each.name).words for cause in [*CAUSES, "new_reason"] for each in FRAMEWORKS)
