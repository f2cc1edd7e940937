"""How the CLI and the app word wasted cache and lost reasoning."""

from collections.abc import Sequence

from prefixwatch.insights.finding import Finding
from prefixwatch.insights.words import money, percent
from prefixwatch.model.causes import Cause
from prefixwatch.model.occurrence import LOSING, Occurrence
from prefixwatch.model.tally import Tally
from prefixwatch.text import count_of


def still_at_risk(tally: Tally) -> int:
    return max(tally.at_risk_tokens - tally.later_lost_tokens, 0)


def cost(found: Occurrence) -> str:
    """What one request lost. Empty if it lost nothing."""
    is_at_risk = found.kind == "edit" and found.outcome not in LOSING
    thinking = f"{count_of(found.blocks, 'thinking block')} {'at risk' if is_at_risk else 'lost'}"
    thinking += f", an estimated {found.thinking_tokens:,} tokens" if found.thinking_tokens else ""
    cache = _paid_again(found.wasted_cache_tokens, found.first_edit.cause)
    return "; ".join(
        [words for words, amount in ((thinking, found.blocks), (cache, found.wasted_cache_tokens)) if amount]
    )


def _paid_again(tokens: int, cause: Cause) -> str:
    return (
        f"{tokens:,} {'tokens sent again uncached' if cause == 'history_unmarked' else 'cached tokens written again'}"
    )


def waste(finding: Finding) -> str:
    """Empty if no cache was wasted."""
    if not finding.wasted_cache_tokens:
        return ""
    words = _paid_again(finding.wasted_cache_tokens, finding.cause)
    words += (
        ""
        if finding.wasted_usd is None
        else f": {'at least ' * bool(finding.unpriced_cache_tokens)}{money(finding.wasted_usd)}"
    )
    words += "" if finding.wasted_usd_per_month is None else f", or {money(finding.wasted_usd_per_month)} a month"
    return words + _unpriced(finding)


def wasted_money(findings: Sequence[Finding]) -> str:
    """For a list or a tile: the dollars, their lower bound if some tokens have no price, or else the tokens."""
    dollars = sum([finding.wasted_usd or 0 for finding in findings])
    if not any(finding.unpriced_cache_tokens for finding in findings):
        return money(dollars)
    return (
        f"≥ {money(dollars)}"
        if dollars >= 0.01
        else count_of(sum([each.wasted_cache_tokens for each in findings]), "token")
    )


def hour_entry(finding: Finding) -> str:
    """Empty unless the finding is `expired`."""
    if (entry := finding.hour_entry) is None:
        return ""
    amount = "" if entry.saving_usd is None else f"{money(abs(entry.saving_usd))} "
    verdict = f"{amount}less" if entry.is_cheaper else f"{amount}more, so keep to 5 minutes"
    return f"with these gaps, and the integration's other writes at their higher price, they would have cost {verdict}"


def cache_hits(tally: Tally) -> str:
    if not tally.input_tokens:
        return "No response said what the prompt cache did."
    words = f"Cache hit rate: {percent(tally.cache_hit_rate)} of {count_of(tally.input_tokens, 'input token')}."
    if tally.wasted_cache_tokens:
        words += f" Findings wasted {tally.wasted_cache_tokens:,}."
    if tally.unattributed_cache_tokens:
        words += f" {tally.unattributed_cache_tokens:,} were written again and are in no finding."
    return words


def reasoning(finding: Finding) -> str:
    """Empty if none was lost or at risk."""
    lost = f"{finding.lost_tokens:,} tokens lost"
    lost += "" if finding.lost_usd is None else f" ({money(finding.lost_usd)} at the output price)"
    amounts = (
        (lost + _unpriced(finding), finding.lost_tokens),
        (f"{finding.at_risk_tokens:,} tokens at risk", finding.at_risk_tokens),
    )
    parts = [words for words, tokens in amounts if tokens]
    return f"an estimated {' and '.join(parts)}" if parts else ""


def _unpriced(finding: Finding) -> str:
    return f" (no price is known for {', '.join(finding.unpriced_models)})" if finding.unpriced_models else ""
