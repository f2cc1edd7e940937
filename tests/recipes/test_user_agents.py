import pytest

from prefixwatch.recipes.frameworks import framework_of
from prefixwatch.wire.headers import read_request_headers


@pytest.mark.parametrize(
    ("user_agent", "framework"),
    [
        ("claude-cli/2.1.358 (external, sdk-cli)", "claude-code/2.1.358"),
        ("claude-cli/2.1.318 (external, sdk-py, agent-sdk/0.2.178)", "claude-code/2.1.318"),
        ("opencode/1.4.0 ai-sdk/anthropic/3.0.146 runtime/bun/1.3.1", "opencode/1.4.0"),
        ("ai-sdk/anthropic/3.0.146 ai-sdk/provider-utils/4.0.69 runtime/node.js/v20.20.2", "ai-sdk-anthropic/3.0.146"),
        ("ai/7.1.21 ai-sdk-provider-utils/5.0.99 node.js/v20.20.2", "ai-sdk/7.1.21"),
        ("ai-sdk-anthropic/4.0.129 ai-sdk-provider-utils/5.0.99", "ai-sdk-anthropic/4.0.129"),
        ("AsyncAnthropic/Python 2.25.0 strands-agents/1.72.0", "strands-agents/1.72.0"),
        ("Boto3/1.40.0 md/Botocore#1.40.0 Botocore/1.40.0 strands-agents", "strands-agents"),
        ("Boto3/1.40.0 md/Botocore#1.40.0 Botocore/1.40.0", "boto3/1.40.0"),
        ("Agents/Python 0.30.0", "openai-agents/0.30.0"),
        ("langchain-anthropic/1.9.3", "langchain-anthropic/1.9.3"),
        ("pydantic-ai/2.85.0", "pydantic-ai/2.85.0"),
        ("litellm/1.115.1", "litellm/1.115.1"),
        ("Zed/0.210.4+stable (macos; aarch64)", "zed/0.210.4+stable"),
        ("litellm/1.0\x1b[31m<b>", "litellm/1.0"),
        ("Anthropic/Python 2.25.0", ""),
        ("not-litellm/1.0 zed2/1.0 customized/2", ""),
        ("", ""),
    ],
)
def test_a_user_agent_names_its_framework(user_agent, framework):
    assert framework_of(user_agent) == framework


@pytest.mark.parametrize(("title", "framework"), [(b"OpenHands", "openhands"), (b"My Zed Notes", "litellm/1.105.7")])
def test_an_application_can_name_itself_in_a_title(title, framework):
    headers = read_request_headers([(b"User-Agent", b"litellm/1.105.7"), (b"X-Title", title)])
    assert framework_of(headers.user_agent) == framework


def test_a_huge_user_agent_gives_a_short_answer():
    assert len(framework_of("litellm/" + "1" * 10**6)) < 64
