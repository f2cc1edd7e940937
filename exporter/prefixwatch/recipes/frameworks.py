"""Reads the recipe files, and recognises a framework by its modules or its user agent."""

import os
import re
import tomllib
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from prefixwatch.errors import SettingsError
from prefixwatch.logs import log
from prefixwatch.model.causes import CAUSES
from prefixwatch.wire.models import Feature

# A user agent can name several, and the one that is earliest here made the call.
Kind = Literal["product", "framework", "sdk"]


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    causes: tuple[str, ...]
    needs: tuple[Feature, ...] = ()
    """It is passed over where the model or the platform lacks one of these."""
    words: str = ""
    """Empty where the general advice fits."""
    code: str = ""


class Framework(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    kind: Kind = "framework"
    """A product's users run it as it is, so only its makers can change what it sends."""
    extends: str = ""
    """A framework whose recipes follow its own. Where both are on the stack, this one is named."""
    modules: tuple[str, ...] = ()
    distribution: str = ""
    """The Python distribution that has its version, where that isn't the file's name."""
    user_agents: tuple[str, ...] = ()
    """What stands before the version in its user agent."""
    tested_with: str = ""
    """The oldest version that the code is run on."""
    language: str = "python"
    fix: tuple[Recipe, ...] = ()


_BUILT_IN = Path(__file__).with_name("data")
_NAME = re.compile(r"[\w.-]+", re.ASCII)
_LONGEST_USER_AGENT = 512
_PRODUCT_TOKEN = re.compile(r"(?<![^\s(,;])([a-z][\w-]*(?:/[a-z][\w-]*)?)(?:[/ ]v?(\d[\w.+-]{0,39}))?", re.ASCII)
_frameworks: dict[str, Framework] = {}


def frameworks() -> dict[str, Framework]:
    """By name, with a team's own first. Until `use_recipes` is called, the environment says where those are."""
    if not _frameworks:
        try_recipes(os.environ.get("PREFIXWATCH_RECIPES", "").strip())
    return _frameworks


def try_recipes(path: str) -> None:
    """For an application's process, which a bad file must not stop."""
    try:
        use_recipes(path)
    except SettingsError as error:
        log.error("%s Only the built-in recipes apply.", error)
        use_recipes("")


def use_recipes(path: str) -> None:
    """Adds a team's own file, or folder of files. One that has a built-in file's name replaces it."""
    global _frameworks
    own = _read_all(Path(path).expanduser()) if path else {}
    if "general" in own:
        raise SettingsError(
            "The recipe file general.toml can't be used: that name is taken. Name it for its framework."
        )
    known = own | {name: each for name, each in _built_in().items() if name not in own}
    for name in own:
        _check_extends(name, known)
    _frameworks = known
    _framework_of.cache_clear()


def framework_with(module: str) -> str:
    """The name of the framework that a Python module is part of, or ""."""
    for name, framework in frameworks().items():
        if any(f"{module}.".startswith(f"{each}.") for each in framework.modules):
            return name
    return ""


def framework_of(user_agent: str) -> str:
    """`name/version`, the name alone where no version is given, or "" for Anthropic's SDK or an unknown client."""
    return _framework_of(user_agent[:_LONGEST_USER_AGENT])


def title_of(framework: str) -> str:
    """`agno/3.1.10` is `Agno 3.1.10`. A library that we don't know goes by its name."""
    name, _, version = framework.partition("/")
    known = frameworks().get(name)
    return f"{known.title if known else name} {version}".strip()


@lru_cache(maxsize=256)
def _framework_of(user_agent: str) -> str:
    versions = dict(_PRODUCT_TOKEN.findall(user_agent.lower()))
    for name, framework in sorted(frameworks().items(), key=lambda item: get_args(Kind).index(item[1].kind)):
        for token in map(str.lower, framework.user_agents):
            if token in versions:
                return f"{name}/{versions[token]}".rstrip("/")
    return ""


def _check_extends(name: str, known: dict[str, Framework]) -> None:
    chain = [name]
    while parent := known[chain[-1]].extends:
        problem = f"The recipe file {chain[-1]}.toml can't extend {parent!r}"
        if parent not in known:
            raise SettingsError(f"{problem}. It can extend {', '.join(each for each in known if each not in chain)}.")
        if parent in chain:
            raise SettingsError(f"{problem}, which leads back to it.")
        chain.append(parent)


@cache
def _built_in() -> dict[str, Framework]:
    return _read_all(_BUILT_IN)


def _read_all(path: Path) -> dict[str, Framework]:
    files = list(path.glob("[!.]*.toml")) if path.is_dir() else [path]
    if not files:
        raise SettingsError(f"The folder of recipes {path} has no .toml file.")
    return {file.stem: _read(file) for file in sorted(files, key=lambda file: file.stem)}


def _read(file: Path) -> Framework:
    problem = f"The recipe file {file} can't be used"
    try:
        framework = msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), Framework)
    except OSError as error:
        raise SettingsError(f"{problem}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{problem}: it isn't UTF-8.") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SettingsError(f"{problem}: {error}.") from None
    if not _NAME.fullmatch(file.stem):
        raise SettingsError(f"{problem}: its name may hold only letters, digits, dots, dashes and underscores.")
    for number, recipe in enumerate(framework.fix, 1):
        if unknown := [cause for cause in recipe.causes if cause not in CAUSES]:
            raise SettingsError(f"{problem}: fix {number} names {unknown[0]!r}. The causes are {', '.join(CAUSES)}.")
        if not (recipe.causes and (recipe.words or recipe.code)):
            raise SettingsError(f"{problem}: fix {number} needs a cause, and words or code.")
    return framework
