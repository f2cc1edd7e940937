"""Who runs the simulated applications, on what, and when they are deployed."""

from collections.abc import Callable
from typing import NamedTuple

from prefixwatch.demo import agents
from prefixwatch.demo.agents import Chat, Conversation
from prefixwatch.settings import DAY

ENFORCING_ACCOUNTS = ("eu-prod",)
# The one integration that has opted in to content capture.
CAPTURING_INTEGRATION = "support-bot"


class Deployment(NamedTuple):
    integration: str
    agent: Callable[[Chat], Conversation]
    model: str
    account: str
    conversations_per_day: float
    releases: dict[float, str]
    """By the day of the week on which each goes out."""
    strips_beta: bool = False
    resumed_share: float = 0.0
    """Of conversations, those that began before prefixwatch was attached."""
    is_live_only: bool = False
    """It has no traffic until the week is over."""

    def release_on(self, day: float) -> str:
        return self.releases[max(start for start in self.releases if start <= max(day, 0))]


_SUPPORT_RELEASES = {0: "2.3.0", 2.4: "2.4.0", 4.6: "2.4.1"}
# A bad release 30 seconds after the week, while Prometheus watches.
_LIVE_RELEASES = {0: "2.3.0", 7 + 30 / DAY: "2.4.0"}

FLEET = (
    Deployment("support-bot", agents.support_bot, "claude-fable-5-1", "us-prod", 26, _SUPPORT_RELEASES),
    Deployment("support-bot", agents.support_bot, "claude-fable-5-1", "eu-prod", 14, _SUPPORT_RELEASES),
    Deployment("code-review", agents.code_review, "claude-opus-5-5", "us-prod", 20, {0: "5.1.2"}),
    Deployment(
        "research-agent", agents.research_agent, "claude-fable-5-2", "labs", 24, {0: "0.9.0", 2: "0.9.1", 5.5: "1.0.0"}
    ),
    Deployment("docs-search", agents.docs_search, "claude-sonnet-5-5", "eu-prod", 26, {0: "3.0.4", 3.5: "3.1.0"}),
    Deployment("wiki-search", agents.docs_search, "claude-sonnet-5-5", "us-prod", 14, {0: "3.1.0", 6.3: "3.2.0"}),
    Deployment("tutor", agents.tutor, "claude-sonnet-4-5", "us-prod", 16, {0: "1.7.0"}),
    Deployment("sales-assistant", agents.sales_assistant, "claude-opus-5-5", "labs", 16, {0: "0.4.2"}, True, 0.15),
    Deployment("mobile-chat", agents.mobile_chat, "claude-haiku-5-5", "us-prod", 12, {0: "8.2.0"}),
    Deployment("translator", agents.translator, "claude-haiku-5-5", "eu-prod", 10, {0: "2.0.1"}),
    Deployment("meeting-notes", agents.meeting_notes, "claude-sonnet-5-5", "labs", 8, {0: "0.3.0"}),
    Deployment("travel-planner", agents.travel_planner, "claude-opus-5-5", "us-prod", 8, {0: "1.2.0"}),
    Deployment("returns-bot", agents.support_bot, "claude-fable-5-1", "eu-prod", 90, _LIVE_RELEASES, is_live_only=True),
)
