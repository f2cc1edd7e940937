"""Tells Anthropic's and the clouds' own hosts from gateways."""

import re
from functools import lru_cache

CLAUDE_HOST = "api.anthropic.com"
CLAUDE_API = f"https://{CLAUDE_HOST}"

# Not every `bedrock-` host: a customer's own gateway has one under `bedrock-agentcore`.
_AWS_OR_GOOGLE = re.compile(
    r"(?:[\w-]+\.)*(?:bedrock-(?:runtime|mantle)|aws-external-anthropic)(?:-fips)?\.[\w-]+\."
    r"(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)"
    r"|(?:claude\.|(?:[\w-]+-)?aiplatform\.(?:\w+\.rep\.)?)googleapis\.com"
)


@lru_cache(maxsize=1024)
def is_aws_or_google(host: str) -> bool:
    return _AWS_OR_GOOGLE.fullmatch(host) is not None


def is_cloud_host(host: str) -> bool:
    return is_aws_or_google(host) or host.endswith(".services.ai.azure.com")
