"""Exchanges written out by the test, API's answer included. Nothing here knows the product's rules."""

import copy
import itertools
import json

from prefixwatch.analysis.analyzer import Analyzer
from prefixwatch.model.exchange import Exchange, Labels
from support.watch import MODEL

CLAUDE_API = "https://api.anthropic.com/v1/messages"
_serial = itertools.count()


def text(words):
    return {"type": "text", "text": words}


def thinking(words=""):
    return {"type": "thinking", "thinking": words, "signature": f"signature-{next(_serial):020}"}


def user(*blocks):
    return {"role": "user", "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def assistant(*blocks):
    return user(*blocks) | {"role": "assistant"}


def system_message(words, **settings):
    return {"role": "system", "content": words} | settings


def tool(name, description="Does a thing.", **extra):
    schema = {"type": "object", "properties": {"limit": {"type": "number", "default": 1}}}
    return {"name": name, "description": description, "input_schema": schema} | extra


def call(name="search"):
    return {"type": "tool_use", "id": f"toolu_{next(_serial):012}", "name": name, "input": {"limit": 3, "q": "a b"}}


def result(of, content):
    return {"type": "tool_result", "tool_use_id": of["id"], "content": content}


def image(data="AAAA"):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def listed(*messages, kind="thinking_mismatch_allowed", reason="prefix_binding_mismatch"):
    return [{"type": kind, "reason": reason, "path": f"messages.{index}.content.0"} for index in messages]


def dropped(*messages, reason="prefix_binding_mismatch"):
    return listed(*messages, kind="thinking_dropped", reason=reason)


def rejection(path="messages.1.content.0", hint=""):
    message = f"{path}: Invalid `signature` in `thinking` block. The block is bound to a different conversation. {hint}"
    return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


class Traffic:
    """One conversation. `entries` is the array that the API answers with, and None leaves it out."""

    def __init__(self, analyzer=None, url=CLAUDE_API, entries=None, labels=Labels(), keep_text=False, **body):  # noqa: B008
        self.analyzer = analyzer or Analyzer(b"key", keep_text=keep_text)
        self.url, self.entries, self.labels = url, entries, labels
        self.time, self.session, self.omitted = 0, "", None
        self.body = {
            "model": MODEL,
            "system": "Be brief.",
            "tools": [tool("search")],
            "messages": [user("Hello.")],
        } | body
        self.batches, self.observations, self.captured = [], [], []

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def breaks(self):
        return [each.new_break for each in self.observations if each.new_break]

    @property
    def verdicts(self):
        return [each.verdict for each in self.observations]

    @property
    def edits(self):
        """Those of the only break."""
        (found,) = self.breaks
        return [(edit.cause, edit.path) for edit in found.edits]

    @property
    def occurrences(self):
        return [found for each in self.observations for found in each.occurrences]

    @property
    def findings(self):
        """The kind and cause of each, in the order that they first occurred."""
        return list(
            {share.finding: (share.kind, share.cause) for each in self.observations for share in each.shares}.values()
        )

    def total(self, name):
        return sum(getattr(each.tally, name) + (name in each.origin_counts) for each in self.observations)

    def exchange(self, body, status, response):
        self.captured.append(
            copy.deepcopy(
                {"url": self.url, "request": {"body": body}, "response": {"status": status, "body": response}}
            )
        )
        request, reply = json.dumps(body).encode(), json.dumps(response).encode()
        exchange = Exchange(url=self.url, request=request, status=status, response=reply, labels=self.labels)
        exchange.started, exchange.session = self.time, self.session
        exchange = exchange.without_request(self.omitted) if self.omitted else exchange
        self.batches.append(self.analyzer.analyse(self.analyzer.parse([exchange])))
        self.observations += self.batches[-1].observations
        return self

    def send(self, *content, entries=..., then=None, observed=True, usage=None, **overrides):
        """Send the conversation, and append the reply and a next user turn."""
        number = next(_serial)
        content = list(content) or [thinking(), text(f"Answer {number}.")]
        body, entries = self.body | overrides, self.entries if entries is ... else entries
        usage = {"output_tokens_details": {"thinking_tokens": 100}, "cache_creation_input_tokens": 7} | (usage or {})
        self.response_id = f"msg_{number}"
        response = {
            "id": self.response_id,
            "type": "message",
            "model": body["model"],
            "content": content,
            "usage": usage,
        }
        if observed:
            self.exchange(body, 200, response | ({} if entries is None else {"input_transformations": entries}))
        self.messages.extend([assistant(*copy.deepcopy(content)), then or user(f"Question {number}.")])
        return self

    def turns(self, number, **options):
        for _ in range(number):
            self.send(**options)
        return self

    def tool_turns(self, number):
        for _ in range(number):
            use = call()
            self.send(thinking(), text("Looking."), use, then=user(result(use, f"Found {use['id']} and more.")))
        return self

    def reject(self, path="messages.1.content.0", hint=""):
        return self.exchange(self.body, 400, rejection(path, hint))
