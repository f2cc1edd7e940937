"""What wasted cache and lost reasoning cost, at the list prices that genai-prices bundles. Nothing is fetched."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from prefixwatch.model.tally import FindingTally, Tally

# Few enough tokens to stay below any long-context tier.
_SAMPLE = 1000


class Prices(NamedTuple):
    """US dollars for one token."""

    cache_read: float
    cache_write: float
    cache_write_1h: float
    output: float


class Cost(NamedTuple):
    """US dollars. A sum is None if it has tokens and none of them has a price."""

    wasted: float | None
    lost: float | None
    unpriced_models: list[str]
    """Their tokens are in neither sum."""


@lru_cache(maxsize=4096)
def prices_of(model: str) -> Prices | None:
    from genai_prices import Usage, calc_price  # Its data takes longer to load than most reports take to make.

    def per_token(*kinds: str) -> float:
        usage = Usage(**dict.fromkeys(kinds, _SAMPLE))
        return float(calc_price(usage, model, provider_id="anthropic").total_price / _SAMPLE)

    try:
        return Prices(
            per_token("input_tokens", "cache_read_tokens"),
            per_token("input_tokens", "cache_write_tokens"),
            per_token("input_tokens", "cache_write_tokens", "cache_write_1h_tokens"),
            per_token("output_tokens"),
        )
    except LookupError:
        return None


def cost_of(tallies: Iterable[tuple[str, Tally | FindingTally]]) -> Cost:
    """Each tally comes with its model. A wasted token costs the difference between writing it and reading it."""
    wasted = lost = 0.0
    unpriced: dict[str, None] = {}
    has_unpriced_waste = has_unpriced_loss = False
    for model, tally in tallies:
        if not (tally.wasted_cache_tokens or tally.lost_tokens):
            continue
        if prices := prices_of(model):
            wasted += tally.wasted_cache_tokens * (prices.cache_write - prices.cache_read)
            wasted += tally.wasted_1h_cache_tokens * (prices.cache_write_1h - prices.cache_write)
            lost += tally.lost_tokens * prices.output
        else:
            unpriced[model] = None
            has_unpriced_waste |= bool(tally.wasted_cache_tokens)
            has_unpriced_loss |= bool(tally.lost_tokens)
    return Cost(_known(wasted, has_unpriced_waste), _known(lost, has_unpriced_loss), sorted(unpriced))


def _known(dollars: float, has_unpriced_tokens: bool) -> float | None:
    return None if has_unpriced_tokens and not dollars else round(dollars, 8)
