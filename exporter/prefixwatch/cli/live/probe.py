"""`probe`: get one thinking block, replay it unchanged, and replay it under another system prompt."""

from typing import NamedTuple

from prefixwatch.cli.live.api import Answer, Api, ApiError, ask_first
from prefixwatch.insights.prices import prices_of
from prefixwatch.model.transformations import ALLOWED, PREFIX_MISMATCH
from prefixwatch.text import count_of, label
from prefixwatch.wire.hosts import CLAUDE_API
from prefixwatch.wire.jsonio import Json
from prefixwatch.wire.models import plain_name, runs_check
from prefixwatch.wire.rejections import BETA

_SYSTEM, _OTHER_SYSTEM = "You check arithmetic.", "You check sums for a school."
# A short question may get no thinking, so there is a harder one to try next.
_QUESTIONS = (
    "Think it through first: how many whole numbers below 200 are divisible by 3 or 7, but not by both?",
    "Think carefully, step by step: what is the smallest number over 1,000 that leaves 3, 5 and 7 when divided by 7, "
    "11 and 13?",
)
_FOLLOW_UP = {"role": "user", "content": "Thanks. Reply with OK."}
_MAX_TOKENS, _MAX_REPLAY_TOKENS, _PROMPT_TOKENS = 2000, 16, 100
_CANT_TELL = "can't tell"


class Result(NamedTuple):
    answer: str
    reason: str = ""


def run_probe(model: str, *, yes: bool) -> bool:
    """Returns whether the API's reports arrive, and what it does with a mismatch is known."""
    api, model = Api(), label(model)
    ask_first(_plan(model, api), yes=yes)
    probe = _Probe(api, model)
    mismatch = probe.mismatch()
    beta, array = probe.beta_and_array()
    for question, (answer, reason) in (
        ("Does the beta pass?", beta),
        ("Does input_transformations arrive?", array),
        ("What becomes of a mismatch?", mismatch),
    ):
        print(f"{question:<36}{answer}{reason and ': '}{reason}")
    print(f"\nSent {count_of(api.sent, 'request')}. {_setting(beta, api)}")
    return array.answer == "yes" and mismatch.answer != _CANT_TELL


class _Probe:
    def __init__(self, api: Api, model: str) -> None:
        self._api, self._model = api, model
        self._refusal = ""
        self._has_array = False

    def mismatch(self) -> Result:
        history = self._history_with_thinking()
        if not history:
            return Result(_CANT_TELL, "the replies held no thinking block, so there was nothing to replay")
        unchanged = self._send(_SYSTEM, history, _MAX_REPLAY_TOKENS)
        if not unchanged.response.answered or unchanged.response.entries:
            return Result(
                _CANT_TELL,
                f"the block failed even when it was replayed unchanged ({_fate(unchanged)}). Something on the way may "
                "edit requests, or spread them over accounts",
            )
        changed = self._send(_OTHER_SYSTEM, history, _MAX_REPLAY_TOKENS)
        response = changed.response
        types = {entry.type for entry in response.entries or () if entry.reason == PREFIX_MISMATCH}
        if response.rejection:
            return Result("rejected", "an edit to the history fails the request with a 400")
        if ALLOWED in types:
            return Result("allowed", "for now, on this account and model. Another may answer with a 400")
        if types:
            return Result("dropped", "the request succeeds, and its thinking is lost. A gateway may set drop_block")
        if not response.answered or response.entries:
            return Result(_CANT_TELL, f"the edited request failed for another reason ({_fate(changed)})")
        if not runs_check(self._model):
            return Result(_CANT_TELL, "nothing was reported, and this model isn't known to run the check")
        if response.entries is None:
            return Result(_CANT_TELL, "the edited request got no 400, and without the array that shows nothing")
        return Result(_CANT_TELL, "the array was empty after an edit. Something on the way may strip thinking")

    def beta_and_array(self) -> tuple[Result, Result]:
        if self._refusal:
            return Result("no", f"it is refused with {self._refusal}"), Result("no", "it needs the beta")
        if self._has_array:
            return Result("yes"), Result("yes")
        unknown = Result(_CANT_TELL, "it wasn't refused, but something on the way may remove it, or the array")
        return unknown, Result("no", "no response had it")

    def _history_with_thinking(self) -> list[Json]:
        for question in _QUESTIONS:
            messages: list[Json] = [{"role": "user", "content": question}]
            answer = self._send(_SYSTEM, messages, _MAX_TOKENS)
            if not answer.response.answered and question is _QUESTIONS[0]:
                self._refusal = answer.error  # If the same request works without the beta.
                answer = self._send(_SYSTEM, messages, _MAX_TOKENS)
            if not answer.response.answered:
                raise ApiError(f"Can't tell: {self._api.address} gave no message. It answered {answer.error}")
            if any(block.get("signature") or block.get("data") for block in answer.response.blocks):
                return [*messages, {"role": "assistant", "content": answer.response.blocks}, _FOLLOW_UP]
            if self._refusal:
                break  # A second question would make five requests.
        return []

    def _send(self, system: str, messages: list[Json], max_tokens: int) -> Answer:
        body = {"model": self._model, "max_tokens": max_tokens, "system": system, "messages": messages}
        answer = self._api.post(
            "/v1/messages", body | {"thinking": {"type": "adaptive"}}, [] if self._refusal else [BETA]
        )
        self._has_array |= answer.response.entries is not None
        return answer


def _fate(answer: Answer) -> str:
    entries = answer.response.entries
    return label(f"{entries[0].type}, {entries[0].reason}") if entries else answer.error


def _plan(model: str, api: Api) -> str:
    read, written = 4 * _PROMPT_TOKENS + 2 * _MAX_TOKENS, 2 * (_MAX_TOKENS + _MAX_REPLAY_TOKENS)
    cost = f"at most {read:,} input and {written:,} output tokens"
    if prices := prices_of(plain_name(model)):  # Writing the cache costs more than plain input.
        cost += f", which is under ${read * prices.cache_write + written * prices.output + 0.01:.2f} at list prices"
    return (
        f"This sends three or four requests for {model} to {api.address}, with your key:\n"
        "  1. An arithmetic question, to get a thinking block. It is asked twice if need be.\n"
        "  2. That block, replayed unchanged.\n"
        "  3. That block, replayed under another system prompt.\n"
        f"They cost {cost}."
    )


def _setting(beta: Result, api: Api) -> str:
    if beta.answer == "no":
        return "Verdicts on this route will be predictions. Use beta_header=off"
    if beta.answer == _CANT_TELL:
        return "Verdicts on this route will be predictions, so keep the default. Use beta_header=auto"
    if api.address == CLAUDE_API:
        return "The default sends the beta here. Use beta_header=auto"
    return "To get the API's own verdicts on this route, set PREFIXWATCH_BETA_HEADER=on, or beta_header=on"
