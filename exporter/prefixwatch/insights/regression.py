"""A test to paste, which fails while a finding's bug is there."""

import re

from prefixwatch.insights.finding import Finding

ADVICE = "Put in your own agent, and see the test fail before you fix it. It needs no API key."

# These come from the account, the clock or something beyond the application, none of which the stand-in has.
_BEYOND_THE_STAND_IN = (
    "unobserved",
    "changed_downstream",
    "organization_binding_mismatch",
    "end_user_binding_mismatch",
    "account_changed",
    "expired",
    "unexplained",
)
_TEST = """\
def test_{cause}(prefix_guard):
    prefix_guard.require(depth={depth})
{hint}    agent = make_agent()  # Yours, built here.
    for number in range({depth}):
        agent.run(f"Question {{number}}.")  # All in one conversation.
"""
_FOR_A_VALUE = "    # Let the clock, or whichever value varies, change between turns.\n"
_FOR_A_TOOL = "    # It takes tool calls. Queue them with prefix_guard.script().\n"
_ASSERTION = '    assert "{cause}" not in [each.cause for each in prefix_guard.report().findings]\n'


def regression_test(finding: Finding) -> str:
    """Empty where no test of one release against the stand-in could fail."""
    if finding.cause in _BEYOND_THE_STAND_IN or finding.across_releases:
        return ""
    cause = re.sub(r"[^a-z_]", "_", finding.cause)  # The API can name a cause, and this goes into code.
    hint = _FOR_A_VALUE if finding.edit.is_value else _FOR_A_TOOL if finding.edit.tool else ""
    # The fixture itself fails only on these two kinds.
    source = _TEST if finding.kind in ("edit", "corrupted") else _TEST + _ASSERTION
    return source.format(cause=cause, depth=finding.usual_turn, hint=hint).rstrip()
