"""Plays the fleet's conversations through the real SDK and tap, against the stand-in, on a simulated clock."""

import heapq
import math
from collections.abc import Mapping
from itertools import count
from random import Random

from msgspec.structs import replace
from opentelemetry.sdk.trace import TracerProvider
from prometheus_client import CollectorRegistry

import prefixwatch
from prefixwatch.demo.agents import Chat, Conversation, Moment
from prefixwatch.demo.fleet import CAPTURING_INTEGRATION, ENFORCING_ACCOUNTS, FLEET, Deployment
from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime.observer import EXIT_SECONDS, Observer
from prefixwatch.settings import DAY, Settings
from prefixwatch.testing.prompt_cache import PromptCache
from prefixwatch.testing.script import Reply, ToolCall
from prefixwatch.testing.standin import Response, StandIn
from prefixwatch.wire.jsonio import Json

WEEK = 7 * DAY
_DEPLOY_LEAD_SECONDS = 45
# Prometheus can't scrape the past. With no traffic in the week's last hour, Grafana's hour agrees with the app's.
_QUIET_SECONDS = 70 * 60
_LEAST_QUEUE_ROOM = 10 * 2**20
_FLUSH_SECONDS = 60


class SimulatedObserver(Observer):
    """Stamps each exchange with the simulation's time and replica. One integration has an observer of its own."""

    def __init__(self, settings: Settings, registry: CollectorRegistry | None = None) -> None:
        # A provider with no exporter gives breaks their trace ids, and sends nothing anywhere.
        provider = TracerProvider(shutdown_on_exit=False)
        super().__init__(settings, registry, provider)
        self._capturing = Observer(replace(settings, capture_content=True, metrics_port=None), registry, provider)
        self.time = 0.0
        self.replica = ""
        self.is_watching = True

    def submit(self, exchange: Exchange) -> None:
        self.time += 1
        exchange.started, exchange.process = self.time, self.replica
        # A week passes in seconds, so on a busy machine the queue would let bodies go.
        if min(self.queue_room, self._capturing.queue_room) < _LEAST_QUEUE_ROOM:
            self.flush(_FLUSH_SECONDS)
        if exchange.labels.integration == CAPTURING_INTEGRATION:
            self._capturing.submit(exchange)
        elif self.is_watching:
            super().submit(exchange)

    def flush(self, timeout: float) -> bool:
        return self._capturing.flush(timeout) and super().flush(timeout)

    def close(self, timeout: float = EXIT_SECONDS) -> None:
        self._capturing.close(timeout)
        super().close(timeout)


class _BehindGateway(StandIn):
    def handle(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        return super().handle(method, url, {}, body)


class Simulation:
    def __init__(self, observer: SimulatedObserver, start: float) -> None:
        self._observer, self._start = observer, start
        self._random = Random(7)
        self._order = count()
        self._due: list[tuple[float, int, Deployment, Conversation, bool]] = []
        self._clients = []
        for deployment in FLEET:
            kind = _BehindGateway if deployment.strips_beta else StandIn
            api = kind(enforce=deployment.account in ENFORCING_ACCOUNTS, organization=deployment.account)
            api.default_reply, api.prompt_cache = self._reply, PromptCache(lambda: observer.time)
            self._clients.append(api.client())

    def schedule_week(self) -> None:
        for number, deployment in enumerate(FLEET):
            if deployment.is_live_only:
                continue
            for _ in range(round(deployment.conversations_per_day * 7)):
                self._begin(number, self._start + self._office_hours())
            for day in list(deployment.releases)[1:]:
                self._begin(number, self._start + day * DAY - _DEPLOY_LEAD_SECONDS)

    def begin_another(self, time: float) -> None:
        weights = [deployment.conversations_per_day for deployment in FLEET]
        self._begin(self._random.choices(range(len(FLEET)), weights)[0], time)

    def play_until(self, time: float, pause: tuple[float, float]) -> None:
        """`pause` is the range of seconds between one turn and the next."""
        observer = self._observer
        while self._due and self._due[0][0] <= time:
            observer.time, _, deployment, conversation, observer.is_watching = heapq.heappop(self._due)
            release = deployment.release_on((observer.time - self._start) / DAY)
            observer.replica = f"{deployment.integration}-{release}:1"
            with prefixwatch.context(integration=deployment.integration, account=deployment.account, release=release):
                try:
                    conversation.send(Moment(observer.time, release))
                except StopIteration:
                    continue
            next_turn = observer.time + self._random.uniform(*pause)
            heapq.heappush(self._due, (next_turn, next(self._order), deployment, conversation, True))

    def _begin(self, number: int, time: float) -> None:
        deployment = FLEET[number]
        conversation = deployment.agent(Chat(self._clients[number], deployment.model, self._random))
        next(conversation)
        is_watched = self._random.random() >= deployment.resumed_share
        heapq.heappush(self._due, (time, next(self._order), deployment, conversation, is_watched))

    def _office_hours(self) -> float:
        """An offset into the week. The day is busiest at the hour of its end, so the story is the same at any time."""
        while True:
            offset = self._random.uniform(0, WEEK - _QUIET_SECONDS)
            if self._random.random() < 0.7 + 0.3 * math.cos(2 * math.pi * offset / DAY):
                return offset

    def _reply(self, request: Json) -> Reply:
        calls = [ToolCall(tool["name"], {"query": "invoice total"}) for tool in request.get("tools", ())[:1]]
        text = f"Here is what I found, under reference {self._random.randrange(10**8):08}. Tell me if you need more."
        return Reply(text, calls, thinking_tokens=self._random.randint(80, 1500))
