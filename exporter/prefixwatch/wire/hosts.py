"""Tells Anthropic's and the clouds' own hosts from gateways."""

import re
from functools import lru_cache

_CLOUD = re.compile(
    r"(?:[\w-]+\.)*(?:bedrock[\w-]*|aws-external-anthropic)\.[\w-]+\.(?:vpce\.)?(?:amazonaws\.com(?:\.cn)?|api\.aws)"
    r"|(?:[\w-]+-)?aiplatform\.(?:\w+\.rep\.)?googleapis\.com"
    r"|[\w-]+\.services\.ai\.azure\.com"
)


@lru_cache(maxsize=1024)
def is_cloud_host(host: str) -> bool:
    return _CLOUD.fullmatch(host) is not None
