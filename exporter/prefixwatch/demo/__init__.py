"""Simulated traffic for `prefixwatch demo`."""

from importlib.util import find_spec

from prefixwatch.errors import PrefixwatchError

if not find_spec("anthropic"):
    raise PrefixwatchError("The demo's agents use the Anthropic SDK. Install it: pip install anthropic")
