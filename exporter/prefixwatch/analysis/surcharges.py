"""Fast mode, batches and long prompts change what a token costs. A finding's rollups keep no requests, so they count
the difference as extra tokens at the standard price."""

from msgspec.structs import replace

from prefixwatch.analysis.assessment import Assessment
from prefixwatch.model.observation import FindingShare
from prefixwatch.wire.models import model_of

_FAST, _BATCH = 2, 0.5


def with_surcharges(shares: list[FindingShare], assessment: Assessment) -> list[FindingShare]:
    on_input, on_output = _factors(assessment)
    if on_input == on_output == 1:
        return shares
    return [
        replace(
            share,
            tally=replace(
                tally,
                extra_wasted_tokens=round(tally.wasted_cache_tokens * (on_input - 1)),
                extra_wasted_1h_tokens=round(tally.wasted_1h_cache_tokens * (on_input - 1)),
                extra_wasted_uncached_tokens=round(tally.wasted_uncached_tokens * (on_input - 1)),
                extra_lost_tokens=round(tally.lost_tokens * (on_output - 1)),
            ),
        )
        for share in shares
        for tally in [share.tally]
    ]


def _factors(assessment: Assessment) -> tuple[float, float]:
    """On the standard prices of input and of output."""
    parsed, previous, usage = assessment.parsed, assessment.previous, assessment.parsed.response.usage
    is_fast, prompt = usage.is_fast, usage.first.cached + usage.first.uncached
    if not parsed.response.answered:  # A 400 has no usage.
        is_fast = parsed.settings is not None and parsed.settings.parameters["speed"] == "fast"
        prompt = previous.cache.tokens + previous.cache.uncached if previous and previous.cache else 0
    is_batch = usage.is_batch or parsed.route.operation == "batch_results"
    factor = (_FAST if is_fast else 1) * (_BATCH if is_batch else 1)
    tier = model_of(parsed.series.model).long_context
    return (factor * tier.on_input, factor * tier.on_output) if tier and prompt > tier.over else (factor, factor)
