"""The fleets that the dashboard is drawn for. Each has 100 minutes of history, of which it shows the last 60."""

from itertools import cycle, product

from support.fleet import Process, adds_a_tool, has_a_clock, meets_enforcement, strips_thinking

MINUTES = 100
CULPRIT = "travel-booking-assistant-europe"
_MODELS = ("claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-1")
_NAMES = map("-".join, product(("billing", "docs", "hr", "legal", "ops"), ("agent", "bot", "chat", "search")))
_HEALTHY = [Process(*each, per_minute=2) for each in zip(_NAMES, cycle(_MODELS), cycle(("us-prod", "eu-prod")))]
_culprit = Process(CULPRIT, "claude-fable-5-1", "eu-prod", 12, enforced=True)

FLEETS = {
    "healthy": [Process("support-bot", per_minute=11 / 4)],
    "bad-deploy": [
        *_HEALTHY,
        Process("research-agent", "claude-opus-5-5", "labs", 20, adds_a_tool, 0.08),
        Process("sales-assistant", "claude-sonnet-5-5", "labs", 14, has_a_clock, 0.15, beta_header="off"),
        Process("mobile-chat", "claude-sonnet-5-5", "us-prod", 3, strips_thinking),
        _culprit._replace(minutes=(-600, 72)),
        _culprit._replace(minutes=(72, None), fault=has_a_clock),
    ],
    "predictions": [Process("support-bot", per_minute=11 / 4, fault=adds_a_tool, faulty_share=0.3, beta_header="off")],
    "enforcement": [Process("support-bot", fault=meets_enforcement)],
    "dead": [Process("support-bot", minutes=(-600, 70), dies=True)],
    "empty": [],
}
