"""`check --verify`: asks `count_tokens`, which runs the prefix check for free, and lists where it and we differ."""

from bisect import bisect_left
from contextlib import closing
from importlib.metadata import version

from prefixwatch.cli.console import BAD_INPUT, FOUND
from prefixwatch.cli.live.api import Answer, Api, ApiError, ask_first
from prefixwatch.cli.live.replays import Replay, Replays
from prefixwatch.runtime.loader import Loader
from prefixwatch.store.queries import Filter
from prefixwatch.text import count_of, printable
from prefixwatch.wire.jsonio import Json
from prefixwatch.wire.rejections import BETA, Rejection

_PATH = "/v1/messages/count_tokens"
_NOT_SERVED = (403, 404, 405)
_ENFORCED = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}
_OTHER_ORGANIZATION = "the key is another organisation's, and the API checks only its own thinking"
_NOT_CHECKING = (
    "the API also accepted a deliberate edit, so it isn't checking these blocks. The key may be another "
    "organisation's, or a gateway may remove the beta or the thinking"
)


class _UnsettledError(Exception):
    """The answer says nothing about the prefix check."""


class Verification:
    """Make it before the loader reads the capture, and run it after."""

    def __init__(self, loader: Loader, where: Filter) -> None:
        self._api, self._replays = Api(), Replays(where)
        loader.on_batch = self._replays.add
        self._unsettled = self._replays.left_out
        self._rejections: dict[Replay, Rejection | None] = {}
        self._differing: list[Replay] = []
        self._has_agreed = False
        # By account and model: why the API can't be asked, or "" once the API has been seen to reject.
        self._doubts: dict[tuple[str, str], str] = {}

    def run(self, *, yes: bool) -> int:
        """Returns the exit code that it calls for."""
        print()
        with closing(self._replays):
            if chosen := self._replays.to_ask():
                ask_first(_plan(chosen, self._replays.replaying, self._api), yes=yes)
                self._settle_all(chosen)
        for reason, number in self._unsettled.items():
            print(f"Can't tell for {count_of(number, 'request')}: {reason.rstrip('.')}.")
        if self._differing:
            places = count_of(len(self._differing), "place")
            print(f"The API and prefixwatch differ in {places}. For a bug report, with no text in it:\n\n```")
            print(f"prefixwatch {version('prefixwatch')}, check --verify")
            for replay in self._differing:
                print(printable(_difference(replay, self._rejections[replay])))
            print("```\n")
        elif self._has_agreed:
            print(f"The API agrees {'on the rest' if self._unsettled else 'with prefixwatch'}.")
        elif not self._unsettled:
            print("No request replays thinking, so there is nothing to ask the API.")
        print(f"Sent {count_of(self._api.sent, 'request')}.")
        return FOUND if self._differing else BAD_INPUT if self._unsettled else 0

    def _settle_all(self, chosen: list[Replay]) -> None:
        for done, replay in enumerate(chosen):
            try:
                self._settle(replay)
            except _UnsettledError as error:
                self._unsettled[str(error)] += 1
            except (ApiError, KeyboardInterrupt) as error:
                self._unsettled[str(error) or "it was interrupted"] += len(chosen) - done
                return

    def _settle(self, replay: Replay) -> None:
        chain = [replay]
        while earlier := chain[-1].extends:
            chain.append(earlier)
        if not set(self._differing).isdisjoint(chain):
            return  # It begins with a request that the API has rejected.
        if self._is_rejected(replay) == bool(replay.found):
            self._has_agreed = True
        elif replay.found:
            self._differing.append(replay)
        else:
            chain.reverse()
            self._differing.append(chain[bisect_left(chain, True, key=self._is_rejected)])

    def _is_rejected(self, replay: Replay) -> bool:
        if replay not in self._rejections:
            scope = (replay.account, replay.model)
            if self._doubts.get(scope):
                raise _UnsettledError(self._doubts[scope])
            answer = self._ask(replay, {})
            if scope not in self._doubts:
                self._doubts[scope] = "" if answer.response.rejection else self._doubt(replay, answer)
            if self._doubts[scope]:
                raise _UnsettledError(self._doubts[scope])
            self._rejections[replay] = answer.response.rejection
        return self._rejections[replay] is not None

    def _doubt(self, replay: Replay, accepted: Answer) -> str:
        """`count_tokens` has no array, so it accepts in the same words a block that it never checked."""
        ours = accepted.response.organization
        if ours and replay.organization and ours != replay.organization:
            return _OTHER_ORGANIZATION
        edited = self._ask(replay, {"system": "This prompt is a deliberate edit, which the API should reject."})
        return "" if edited.response.rejection else _NOT_CHECKING

    def _ask(self, replay: Replay, changes: Json) -> Answer:
        body = self._replays.body_of(replay) | {"thinking": _ENFORCED} | changes
        answer = self._api.post(_PATH, body, dict.fromkeys([*replay.betas, BETA]))
        response = answer.response
        if response.rejection or (response.status == 200 and "input_tokens" in answer.body):
            return answer
        if response.lacked_beta:
            raise ApiError("something on the way removes the beta header")
        if response.corruption:
            raise _UnsettledError("the API takes a thinking block for damaged, or for none of its own")
        if BETA in answer.error:
            raise ApiError(f"the beta is refused, with {answer.error}")
        reason = f"count_tokens answered {answer.error}"
        if response.status in _NOT_SERVED:
            self._doubts[replay.account, replay.model] = reason
        raise _UnsettledError(reason)


def _plan(chosen: list[Replay], replaying: int, api: Api) -> str:
    kilobytes = max(1, sum(replay.size for replay in chosen) // 1000)
    return (
        f"--verify sends {len(chosen):,} of the {count_of(replaying, 'request')} with thinking, {kilobytes:,} kB with "
        f"their full text, to {api.address}{_PATH}, with your key.\n"
        "A few more follow, to see that the check runs and to find where any difference begins. No model runs, and "
        "they are free."
    )


def _difference(replay: Replay, rejection: Rejection | None) -> str:
    """File names, labels and tool names are the user's own words, so they are left out too."""
    place = f"request {replay.position.request if replay.position else '?'}, turn {replay.turn}, {replay.model}"
    if rejection:
        theirs = f"rejects {rejection.path or 'a block'}. {rejection.hint}".rstrip()
        return f"{place}: prefixwatch says {replay.verdict}, and the API {theirs}"
    assert replay.found
    edit = replay.found.first_edit
    path = "tools" if edit.path.startswith("tools.") else edit.path
    sides = " to ".join(f"{part.size} bytes" if part else "nothing" for part in (edit.before, edit.after))
    details = ", ".join([sides, *edit.only])
    return (
        f"{place}: prefixwatch says {edit.cause} at {path} ({details}) fails {replay.found.block}, and the API accepts"
    )
