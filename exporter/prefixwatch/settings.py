"""Every setting. Each is an argument of `instrument()` and an environment variable: `store` is `PREFIXWATCH_STORE`."""

import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from prefixwatch.errors import SettingsError
from prefixwatch.model.exchange import Labels

DAY = 86_400

_Days = Annotated[float, Meta(gt=0, le=36_500)]
_SWITCH_WORDS = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_BETA_WORDS = {"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}

BetaMode = Literal["auto", "on", "off"]


class Settings(Struct, frozen=True, kw_only=True):
    integration: str = ""
    account: str = ""
    release: str = ""
    recipes: str = ""
    model_aliases: str = ""
    store: str = ""
    key: str = ""
    metrics_port: Annotated[int, Meta(ge=0, le=65_535)] | None = None
    metrics_host: str = "127.0.0.1"
    push_metrics: bool = False
    beta_header: BetaMode = "auto"
    flush_on_sigterm: bool = False
    capture_content: bool = False
    record: str = ""
    content_retention_days: _Days = 2
    retention_days: _Days = 30
    rollup_retention_days: _Days = 400
    queue_megabytes: Annotated[float, Meta(gt=0, le=2**20)] = 48

    @classmethod
    def load(cls, given: Mapping[str, Any], on_error: Callable[[SettingsError], None] | None = None) -> "Settings":
        """An argument that is None is taken from the environment, and then from the default."""
        values = {}
        for field in msgspec.structs.fields(cls):
            source, value = field.name, given.get(field.name)
            if value is None:
                source = f"PREFIXWATCH_{field.name.upper()}"
                value = os.environ.get(source, "").strip() or None
            if value is None:
                continue
            if field.type is str:
                value = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            elif field.type is BetaMode:
                word = str(value).lower()
                value = _BETA_WORDS.get(word, word)
            elif isinstance(value, str):
                value = _SWITCH_WORDS.get(value.lower(), value)
            try:
                values[field.name] = msgspec.convert(value, field.type, strict=False)
            except msgspec.ValidationError as error:
                problem = SettingsError(f"{source} can't be {value!r}: {error}.")
                if on_error is None:
                    raise problem from None
                on_error(problem)
        return cls(**values)

    @property
    def labels(self) -> Labels:
        return Labels(self.integration, self.account, self.release)

    @property
    def queue_bytes(self) -> int:
        return int(self.queue_megabytes * 2**20)

    def __repr__(self) -> str:
        return "Settings(...)"  # The key and the store's password must stay out of logs and error reports.
