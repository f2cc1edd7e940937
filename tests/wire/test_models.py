from typing import get_args

import anthropic
import pytest

from prefixwatch.wire.models import MODELS, always_enforces, model_of, plain_name, reads, runs_check, supports
from prefixwatch.wire.routes import route_of


@pytest.mark.parametrize(
    ("model", "name", "checks"),
    [
        ("us.anthropic.claude-opus-5-5-v1:0", "claude-opus-5-5", True),
        (
            "arn:aws:bedrock:us-east-1:123456789012:inference-profile/global.anthropic.claude-fable-5-1",
            "claude-fable-5-1",
            True,
        ),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5-20250929", False),
        ("anthropic/claude-fable-5", "claude-fable-5", False),
        ("claude-opus-5-20260601", "claude-opus-5-20260601", False),
        ("claude-3-7-sonnet-20250219", "claude-3-7-sonnet-20250219", False),
        ("claude-haiku-6", "claude-haiku-6", True),
        ("claude-saga-1", "claude-saga-1", True),
        ("my-deployment", "my-deployment", True),
    ],
)
def test_model_names(model, name, checks):
    assert (plain_name(model), runs_check(name)) == (name, checks)


@pytest.mark.parametrize(
    ("spelling", "row"),
    [
        ("anthropic/claude-4.5-sonnet", "claude-sonnet-4-5"),
        ("anthropic/claude-sonnet-4.5:thinking", "claude-sonnet-4-5"),
        ("openrouter/anthropic/claude-5.5-opus-20260901", "claude-opus-5-5"),
        ("databricks-claude-opus-4-6", "claude-opus-4-6"),
        ("anthropic--claude-4-sonnet", "claude-sonnet-4"),
        ("claude-sonnet-4-0", "claude-sonnet-4"),
        ("claude-sonnet-4-20250514", "claude-sonnet-4"),
        ("claude-sonnet-4-1m", "claude-sonnet-4"),
        ("claude-opus-4-6[1m]", "claude-opus-4-6"),
        ("Claude Fable 5.1", "claude-fable-5-1"),
        ("us.anthropic.claude-3-5-haiku-20241022-v1:0", "claude-haiku-3-5"),
        ("anthropic.claude-v2:1", "claude-2"),
        ("claude-opus-5-7", ""),
        ("claude-opus-latest", ""),
    ],
)
def test_a_routers_spelling_finds_the_row(spelling, row):
    assert model_of(spelling).name == row


def test_the_table_has_every_model_of_the_sdk_and_every_one_that_it_says_is_read():
    named = [name for part in get_args(anthropic.types.Model) for name in get_args(part)]
    assert named
    assert [name for name in named if not model_of(name).name] == []
    read = {f"claude-{name.lstrip('?')}" for model in MODELS for name in model.reads.split()}
    assert read <= {model.name for model in MODELS}
    assert all(model_of(model.name) is model for model in MODELS)


@pytest.mark.parametrize(
    ("reader", "read", "unread", "open_"),
    [
        ("fable-5-2", "mythos-5-2 fable-5-1 haiku-5-5 opus-4-6", "opus-5-6 sonnet-5-6", "saga-1"),
        ("opus-5-6", "sonnet-5-6 fable-5-2 mythos-5-2 haiku-5-5 opus-5", "fable-5-1", ""),
        ("sonnet-5-6", "opus-5-5 opus-5 sonnet-4-5", "opus-5-6 fable-5-2", ""),
        ("fable-5-1", "fable-5-1 opus-5-5 opus-5 fable-5", "sonnet-5-5 haiku-5-5 fable-5-2", "mythos-5-1"),
        ("opus-5-5", "sonnet-5-5 haiku-5-5 opus-5", "fable-5 fable-5-1 mythos-5-1 opus-5-6", ""),
        ("sonnet-5-5", "haiku-5-5 sonnet-5 opus-4-8 haiku-4-5", "opus-5 opus-5-5", ""),
        ("haiku-5-5", "sonnet-5 opus-4-8 haiku-4-5", "sonnet-5-5 opus-5", ""),
        ("opus-5", "opus-5-20260601", "opus-5-5 fable-5-1", "opus-4-8 saga-1"),
        ("saga-1", "saga-1", "", "opus-5-5 saga-2"),
    ],
)
def test_whose_thinking_a_model_reads(reader, read, unread, open_):
    for writers, answer in ((read, True), (unread, False), (open_, None)):
        for writer in writers.split():
            assert reads(f"claude-{reader}", f"claude-{writer}") is answer, writer


@pytest.mark.parametrize(
    ("url", "model", "lacking"),
    [
        ("api.anthropic.com/v1/messages", "fable-5-2", ""),
        ("aws-external-anthropic.us-east-1.api.aws/v1/messages", "fable-5-2", ""),
        ("bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages", "opus-5-5", "inline_tools files"),
        ("bedrock-mantle.us-east-1.api.aws/v1/messages", "fable-5-2", "inline_tools on_demand_compaction files"),
        ("aiplatform.googleapis.com/v1/publishers/anthropic/models/m:rawPredict", "fable-5-2", "inline_tools files"),
        (
            "gateway/model/m/invoke",
            "opus-5-5",
            "system_messages clear_at tool_changes inline_tools on_demand_compaction automatic_caching files",
        ),
    ],
)
def test_a_feature_depends_on_the_model_and_the_route(url, model, lacking):
    platform, features = route_of(f"https://{url}").platform, model_of(f"claude-{model}").features
    assert [each for each in features if not supports(f"claude-{model}", each, platform)] == lacking.split()


def test_mythos_5_1_enforces_everywhere_but_on_bedrock():
    assert always_enforces("claude-mythos-5-1")
    assert not always_enforces("claude-mythos-5-1", "bedrock")
    assert always_enforces("claude-opus-5-6", "bedrock")
    assert not always_enforces("claude-fable-5-1")
