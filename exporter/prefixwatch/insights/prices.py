"""What wasted cache and lost reasoning cost, at the list prices that genai-prices bundles. Nothing is fetched."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from prefixwatch.model.dimensions import Series
from prefixwatch.model.tally import FindingTally, Tally
from prefixwatch.wire.models import alias_of, model_of

# Few enough tokens to stay below any long-context tier.
_SAMPLE = 1000


class Prices(NamedTuple):
    """US dollars for one token."""

    input: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float


# For a model with no price, these still tell which of two ways of caching costs less.
_RATIOS = Prices(input=1, cache_read=0.1, cache_write=1.25, cache_write_1h=2, output=5)


class Cost(NamedTuple):
    """US dollars. A sum is None if it has tokens and none of them has a price."""

    wasted: float | None
    lost: float | None
    unpriced_models: list[str]
    """Their tokens are in neither sum."""
    unpriced_cache_tokens: int


class HourEntry(Struct, frozen=True):
    is_cheaper: bool
    saving_usd: float | None
    """Negative if it would have cost more. At standard prices."""


def prices_of(model: str) -> Prices | None:
    """An alias with a price of its own pays its model's multiples of that price for the cache."""
    alias = alias_of(model)
    # genai-prices spells some older names as the API does, and not as our table does.
    listed = _listed(model_of(model).name or model) or _listed(alias.model if alias else model)
    if not (alias and alias.price):
        return listed
    (for_input, for_output), like = alias.price, listed or _RATIOS
    return Prices(*[each / like.input * for_input / 1e6 for each in like])._replace(output=for_output / 1e6)


@lru_cache(maxsize=4096)
def _listed(model: str) -> Prices | None:
    from genai_prices import Usage, calc_price  # Its data takes longer to load than most reports take to make.

    def per_token(*kinds: str) -> float:
        usage = Usage(**dict.fromkeys(kinds, _SAMPLE))
        return float(calc_price(usage, model, provider_id="anthropic").total_price / _SAMPLE)

    try:
        return Prices(
            per_token("input_tokens"),
            per_token("input_tokens", "cache_read_tokens"),
            per_token("input_tokens", "cache_write_tokens"),
            per_token("input_tokens", "cache_write_tokens", "cache_write_1h_tokens"),
            per_token("output_tokens"),
        )
    except LookupError:
        return None


def cost_of(tallies: Iterable[tuple[str, FindingTally]]) -> Cost:
    """Each tally comes with its model. A wasted token costs what was paid for it, less the price of reading it."""
    wasted = lost = 0.0
    unpriced: dict[str, None] = {}
    unpriced_waste = unpriced_loss = 0
    for model, tally in tallies:
        if not (tally.wasted_cache_tokens or tally.lost_tokens):
            continue
        if prices := prices_of(model):
            write = prices.cache_write
            wasted += (tally.wasted_cache_tokens + tally.extra_wasted_tokens) * (write - prices.cache_read)
            wasted += (tally.wasted_1h_cache_tokens + tally.extra_wasted_1h_tokens) * (prices.cache_write_1h - write)
            wasted += (tally.wasted_uncached_tokens + tally.extra_wasted_uncached_tokens) * (prices.input - write)
            lost += (tally.lost_tokens + tally.extra_lost_tokens) * prices.output
        else:
            unpriced[model] = None
            unpriced_waste += tally.wasted_cache_tokens
            unpriced_loss += tally.lost_tokens
    return Cost(_known(wasted, unpriced_waste), _known(lost, unpriced_loss), sorted(unpriced), unpriced_waste)


def hour_entry(expired: Mapping[Series, FindingTally], traffic: Mapping[Series, Tally]) -> HourEntry:
    """With one-hour entries, this traffic would have read the `expired` tokens, and paid more for other writes."""
    known = {series: prices_of(series.model) for series, tally in traffic.items() if tally.cache_creation_tokens}
    is_priced, saving = all(known.values()), 0.0
    for series, own in known.items():
        prices, tally = own if own and is_priced else _RATIOS, traffic[series]
        saved = expired[series].wasted_cache_tokens if series in expired else 0
        others = max(tally.cache_creation_tokens - tally.cache_creation_1h_tokens - saved, 0)
        saving += saved * (prices.cache_write - prices.cache_read)
        saving -= others * (prices.cache_write_1h - prices.cache_write)
    return HourEntry(saving > 0, round(saving, 8) if is_priced else None)


def _known(dollars: float, unpriced_tokens: int) -> float | None:
    return None if unpriced_tokens and not dollars else round(dollars, 8)
