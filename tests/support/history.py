"""Conversations with the stand-in at times that the test chooses, saved to a store."""

import json
import time

from prefixwatch.model.exchange import CallSite, Exchange, Labels
from prefixwatch.runtime.loader import Loader
from prefixwatch.settings import Settings
from prefixwatch.testing import StandIn
from prefixwatch.testing.script import Reply
from prefixwatch.wire.rejections import BETA
from support.traffic import CLAUDE_API
from support.watch import MODEL


class History:
    def __init__(self, store):
        self.store, self.api, self.exchanges, self.now = store, StandIn(), [], time.time()

    def chat(self, integration="app", *, minutes_ago=5, **options):
        return PastChat(self, integration, self.now - 60 * minutes_ago, **options)

    def save(self, **settings):
        Loader.into(Settings.load({"store": str(self.store)} | settings)).load(self.exchanges)
        self.exchanges = []


class PastChat:
    """Each reply has one thinking block of 120 tokens. Requests are a hundredth of a second apart."""

    def __init__(self, history, integration, started, conversation="", release="", account="acme", **options):
        self.history, self.time, self.labels = history, started, Labels(integration, account, release, conversation)
        self.call_site = options.pop("call_site", CallSite())
        self.headers = {"anthropic-beta": BETA} if options.pop("beta", True) else {}
        self.body = {"model": MODEL, "max_tokens": 1024, "system": "Be brief."} | options
        self.messages = [{"role": "user", "content": "Hello."}]
        self.request_ids = []

    def turns(self, number=1, **changes):
        """The changes stay for later turns. A request that fails adds no turn."""
        self.body |= changes
        for _ in range(number):
            request = json.dumps(self.body | {"messages": self.messages}).encode()
            response = self.history.api.handle("POST", CLAUDE_API, self.headers, request)
            self.time += 0.01
            self.request_ids.append(response.headers["request-id"])
            self.history.exchanges.append(
                Exchange(
                    url=CLAUDE_API,
                    request=request,
                    status=response.status,
                    response=response.chunks[0],
                    response_headers=[(name.encode(), value.encode()) for name, value in response.headers.items()],
                    started=self.time,
                    labels=self.labels,
                    call_site=self.call_site,
                )
            )
            if response.status == 200:
                self.messages.append({"role": "assistant", "content": json.loads(response.chunks[0])["content"]})
                self.messages.append({"role": "user", "content": f"Question {len(self.messages)}."})
        return self

    def fail(self, status):
        self.history.api.script(Reply(status=status))
        return self.turns()
