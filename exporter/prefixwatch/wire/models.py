"""The one table of what we know about each model. A new model is a new row."""

import os
import re
from functools import lru_cache
from typing import Literal, get_args

from msgspec import Struct

from prefixwatch.errors import SettingsError
from prefixwatch.logs import log
from prefixwatch.text import label
from prefixwatch.wire.aliases import Alias, parse_aliases
from prefixwatch.wire.routes import Platform

Feature = Literal[
    "system_messages",
    "clear_at",
    "tool_changes",
    "inline_tools",
    "tool_search",
    "threshold_compaction",
    "on_demand_compaction",
    "automatic_caching",
    "files",
]


class LongContext(Struct, frozen=True):
    """A prompt of `over` so many tokens multiplies the request's prices."""

    over: int
    on_input: float
    on_output: float


class Model(Struct, frozen=True):
    name: str
    """Anthropic's, without a date. Empty for a model that we don't know."""
    mismatch: Literal["unchecked", "by_account", "rejected"]
    """What becomes of a mismatch when the request sets no behaviour."""
    reads: str = ""
    """The other models whose thinking it reads, by their short names. `?` marks one that it may read."""
    shortest_cached: int = 512
    """In tokens. No shorter prompt is cached."""
    features: tuple[Feature, ...] = get_args(Feature)
    lacks_on_bedrock: tuple[Feature | Literal["enforcement"], ...] = ()
    keeps_thinking: bool = True
    """If not, each plain user message drops the thinking of earlier turns, which misses the cache."""
    long_context: LongContext | None = None


_COMPACTS: tuple[Feature, ...] = ("threshold_compaction", "tool_search", "automatic_caching", "files")
_INSTRUCTS: tuple[Feature, ...] = (*_COMPACTS, "system_messages")
_BEFORE_OPUS_5 = (
    "opus-4-8 opus-4-7 opus-4-6 opus-4-5 opus-4-1 opus-4 sonnet-5 sonnet-4-6 sonnet-4-5 sonnet-4 sonnet-3-7 haiku-4-5"
)
_UP_TO_5_5 = f"opus-5-5 sonnet-5-5 haiku-5-5 opus-5 {_BEFORE_OPUS_5}"
_READ_BY_5_1 = f"?fable-5-1 ?mythos-5-1 fable-5 mythos-5 mythos-preview opus-5-5 opus-5 {_BEFORE_OPUS_5}"
_READ_BY_5_2 = f"fable-5-2 mythos-5-2 fable-5-1 mythos-5-1 fable-5 mythos-5 mythos-preview {_UP_TO_5_5}"

MODELS = (
    Model("claude-fable-5-2", "rejected", _READ_BY_5_2, lacks_on_bedrock=("on_demand_compaction",)),
    Model("claude-mythos-5-2", "rejected", _READ_BY_5_2, lacks_on_bedrock=("on_demand_compaction",)),
    Model("claude-opus-5-6", "rejected", f"sonnet-5-6 fable-5-2 mythos-5-2 {_UP_TO_5_5}"),
    Model("claude-sonnet-5-6", "rejected", _UP_TO_5_5),
    Model("claude-mythos-5-1", "rejected", _READ_BY_5_1, lacks_on_bedrock=("on_demand_compaction", "enforcement")),
    Model("claude-fable-5-1", "by_account", _READ_BY_5_1),
    Model("claude-opus-5-5", "by_account", _UP_TO_5_5),
    Model("claude-sonnet-5-5", "by_account", f"haiku-5-5 {_BEFORE_OPUS_5}"),
    Model("claude-haiku-5-5", "by_account", _BEFORE_OPUS_5, long_context=LongContext(100_000, 5, 5)),
    Model("claude-fable-5", "unchecked", features=_INSTRUCTS),
    Model("claude-mythos-5", "unchecked", features=_INSTRUCTS),
    Model("claude-mythos-preview", "unchecked", shortest_cached=2048, features=_COMPACTS),
    Model("claude-opus-5", "unchecked", features=_INSTRUCTS),
    Model("claude-opus-4-8", "unchecked", shortest_cached=1024, features=_INSTRUCTS),
    Model("claude-opus-4-7", "unchecked", shortest_cached=2048, features=_COMPACTS),
    Model("claude-opus-4-6", "unchecked", shortest_cached=4096, features=_COMPACTS),
    Model("claude-opus-4-5", "unchecked", shortest_cached=4096, features=()),
    Model("claude-opus-4-1", "unchecked", shortest_cached=1024, features=(), keeps_thinking=False),
    Model("claude-opus-4", "unchecked", shortest_cached=1024, features=(), keeps_thinking=False),
    Model("claude-opus-3", "unchecked", shortest_cached=1024, features=()),
    Model("claude-sonnet-5", "unchecked", shortest_cached=1024, features=_COMPACTS),
    Model("claude-sonnet-4-6", "unchecked", shortest_cached=1024, features=_COMPACTS),
    Model(
        "claude-sonnet-4-5",
        "unchecked",
        shortest_cached=1024,
        features=(),
        keeps_thinking=False,
        long_context=LongContext(200_000, 2, 1.5),
    ),
    Model("claude-sonnet-4", "unchecked", shortest_cached=1024, features=(), keeps_thinking=False),
    Model("claude-sonnet-3-7", "unchecked", shortest_cached=1024, features=(), keeps_thinking=False),
    Model("claude-sonnet-3-5", "unchecked", shortest_cached=1024, features=()),
    Model("claude-sonnet-3", "unchecked", shortest_cached=1024, features=()),
    Model("claude-haiku-4-5", "unchecked", shortest_cached=4096, features=(), keeps_thinking=False),
    Model("claude-haiku-3-5", "unchecked", shortest_cached=2048, features=()),
    Model("claude-haiku-3", "unchecked", shortest_cached=2048, features=()),
    Model("claude-2", "unchecked", features=()),
)
UNKNOWN = Model("", "by_account")
"""A model that we don't know is presumed to be a new one."""

_BY_NAME = {model.name: model for model in MODELS}
_PLATFORM_LACKS: dict[Platform, tuple[Feature, ...]] = {
    "bedrock": (
        "system_messages",
        "clear_at",
        "tool_changes",
        "inline_tools",
        "on_demand_compaction",
        "automatic_caching",
        "files",
    ),
    "bedrock-mantle": ("inline_tools", "files"),
    "vertex": ("inline_tools", "files"),
}

_CLOUD_PREFIX = re.compile(r"^(?:.*/)?(?:[a-z-]+\.)*(?=claude)")
_CLOUD_SUFFIX = re.compile(r"(?<=\d)-v\d+(?::\w+)*$|@(?:default|latest)$")
_FAMILY = r"(?P<family>fable|mythos|opus|sonnet|haiku)"
_VERSION = r"(?P<major>\d\d?(?!\d)|preview)(?:-0|-(?P<minor>[1-9]\d?))?(?![\dkm])"
_SPELLINGS = re.compile(f"claude-{_VERSION}-{_FAMILY}"), re.compile(f"{_FAMILY}-?{_VERSION}")
_BEFORE_FAMILY_NAMES = re.compile(r"claude-(?:v?[12]\b|instant)")

_aliases: dict[str, Alias] | None = None


@lru_cache(maxsize=1024)
def plain_name(model: str) -> str:
    """`us.anthropic.claude-opus-5-5-v1:0` is `claude-opus-5-5`."""
    model = _CLOUD_SUFFIX.sub("", _CLOUD_PREFIX.sub("", label(model)))
    return re.sub(r"@(?=\d{8}$)", "-", model) or "unknown"


def use_aliases(setting: str) -> None:
    global _aliases
    aliases = parse_aliases(setting)
    for alias in aliases:
        if _row(alias.model) is UNKNOWN:
            raise SettingsError(
                f"model_aliases maps {alias.name!r} to {alias.model!r}, which is no model that prefixwatch knows. "
                f"Name the one that it is most like, such as {MODELS[0].name}."
            )
    _aliases = {plain_name(alias.name).lower(): alias for alias in aliases}
    model_of.cache_clear()


def try_aliases(setting: str) -> None:
    try:
        use_aliases(setting)
    except SettingsError as error:
        log.error("%s No alias applies.", error)
        use_aliases("")


def alias_of(name: str) -> Alias | None:
    """Until `use_aliases` is called, the environment has the user's aliases."""
    if _aliases is None:
        try_aliases(os.environ.get("PREFIXWATCH_MODEL_ALIASES", ""))
    return _aliases.get(plain_name(name).lower()) if _aliases else None


@lru_cache(maxsize=1024)
def model_of(name: str) -> Model:
    """The row for a user's alias, or a name as any cloud or router spells it, such as `anthropic/claude-4.5-sonnet`."""
    alias = alias_of(name)
    return _row(alias.model if alias else name)


def _row(name: str) -> Model:
    name = re.sub(r"[._ ]", "-", label(name).lower())
    for spelling in _SPELLINGS:
        if match := spelling.search(name):
            parts = "claude", match["family"], match["major"], match["minor"]
            return _BY_NAME.get("-".join(filter(None, parts)), UNKNOWN)
    return _BY_NAME["claude-2"] if _BEFORE_FAMILY_NAMES.search(name) else UNKNOWN


def runs_check(model: str) -> bool:
    return model_of(model).mismatch != "unchecked"


def always_enforces(model: str, platform: Platform = "") -> bool:
    """Whether a mismatch gets a 400 on every account."""
    return model_of(model).mismatch == "rejected" and not _lacks_on_bedrock(model, "enforcement", platform)


def supports(model: str, feature: Feature, platform: Platform = "") -> bool:
    is_lacking = feature in _PLATFORM_LACKS.get(platform, ()) or _lacks_on_bedrock(model, feature, platform)
    return feature in model_of(model).features and not is_lacking


def reads(reader: str, writer: str) -> bool | None:
    """Whether one model reads another's thinking. None where the table leaves that open."""
    ours, theirs = model_of(reader), model_of(writer)
    if UNKNOWN in (ours, theirs):
        return reader == writer or None
    if ours is theirs:
        return True
    if ours.mismatch == theirs.mismatch == "unchecked":
        return None
    listed, short_name = ours.reads.split(), theirs.name.removeprefix("claude-")
    return None if f"?{short_name}" in listed else short_name in listed


def _lacks_on_bedrock(model: str, what: str, platform: Platform) -> bool:
    return platform.startswith("bedrock") and what in model_of(model).lacks_on_bedrock
