"""Model names, and which models run the prefix check."""

import re
from functools import lru_cache

from prefixwatch.text import label

_FIRST_CHECKING_VERSION = {"fable": (5, 1), "mythos": (5, 1), "opus": (5, 5), "sonnet": (5, 5), "haiku": (5, 5)}

_CLOUD_PREFIX = re.compile(r"^(?:.*/)?(?:[a-z-]+\.)*(?=claude)")
_CLOUD_SUFFIX = re.compile(r"(?<=\d)-v\d+(?::\w+)*$|@(?:default|latest)$")
_FAMILY_AND_VERSION = re.compile(r"claude-([a-z]+)-(\d+)(?:[-.](\d\d?)(?!\d))?")
_BEFORE_FAMILY_NAMES = re.compile(r"claude-(?:v?[123]\b|instant)")


@lru_cache(maxsize=1024)
def plain_name(model: str) -> str:
    """`us.anthropic.claude-opus-5-5-v1:0` is `claude-opus-5-5`."""
    model = _CLOUD_SUFFIX.sub("", _CLOUD_PREFIX.sub("", label(model)))
    return re.sub(r"@(?=\d{8}$)", "-", model) or "unknown"


@lru_cache(maxsize=1024)
def runs_check(model: str) -> bool:
    """A model that we don't know is presumed to run it."""
    if match := _FAMILY_AND_VERSION.search(model):
        return (int(match[2]), int(match[3] or 0)) >= _FIRST_CHECKING_VERSION.get(match[1], (0, 0))
    return not _BEFORE_FAMILY_NAMES.search(model)
