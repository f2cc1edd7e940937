"""Seeded rollouts. The test keeps its own account of which conversations broke, and how far each one got."""

import random
from dataclasses import dataclass

import pytest

from support.history import History
from support.reports import command, saved_report
from support.watch import ENFORCING_MODEL, MODEL

FAULTY_TURN = 5


@dataclass
class Conversation:
    chat: object
    length: int
    turn: int = 0


class Rollout:
    """Each release has the one fault or lacks it, and may have another system prompt than the one before."""

    def __init__(self, store, seed):
        self.random, self.history = random.Random(seed), History(store)
        self.faulty, self.prompts, self.in_flight = {}, {}, []
        self.broke, self.has_shown = set(), False
        self.model, self.minutes_ago, self.stable = MODEL, 600, self.new_release(is_faulty=seed % 2 == 0)

    def new_release(self, is_faulty):
        name = f"r{len(self.faulty)}"
        self.faulty[name], self.prompts[name] = is_faulty, self.random.choice(["Be brief."] * 4 + ["Be kind."])
        return name

    def step(self):
        move = self.random.choice(["deploy", "deploy", "rollback", "canary", "upgrade"])
        if move == "upgrade":
            self.model = ENFORCING_MODEL
        elif move == "rollback":
            self.stable = self.random.choice(list(self.faulty))
        elif move == "deploy":
            self.stable = self.new_release(self.random.random() < 0.5)
        self.serve([self.stable] + ([self.new_release(self.random.random() < 0.5)] if move == "canary" else []))

    def serve(self, releases):
        self.minutes_ago -= 90
        resumed, self.in_flight = self.in_flight, []
        for conversation in resumed:
            conversation.chat.time = self.history.now - 60 * self.minutes_ago
            self.talk(conversation, self.random.choice(releases), conversation.length)
        for release in releases:
            length = self.random.choice([2, 3, FAULTY_TURN + 1])
            for number in range(self.random.choice([3, 22, 22])):
                conversation = Conversation(self.history.chat(minutes_ago=self.minutes_ago - number), length)
                self.talk(conversation, release, length)
            if self.random.random() < 0.4:
                self.in_flight.append(Conversation(self.history.chat(minutes_ago=self.minutes_ago - 25), 8))
                self.talk(self.in_flight[-1], release, 2)

    def talk(self, conversation, release, until):
        chat = conversation.chat
        chat.labels = self.history.chat(release=release).labels
        while conversation.turn < until:
            conversation.turn += 1
            is_edited = conversation.turn > 1 and chat.body["system"] != self.prompts[release]
            if is_fault := self.faulty[release] and conversation.turn == FAULTY_TURN:
                chat.messages[0] = {"role": "user", "content": "Hello again."}
            if is_edited or is_fault:
                self.broke.add(release)
            self.has_shown |= is_fault and until < 8
            if is_stuck := (is_edited or is_fault) and self.model == ENFORCING_MODEL:
                conversation.turn = conversation.length
            chat.turns(2 if is_stuck else 1, system=self.prompts[release], model=self.model)


@pytest.mark.parametrize("seed", range(12))
def test_a_release_that_would_break_is_never_ready_and_not_ready_names_a_fix(tmp_path, seed):
    rollout = Rollout(tmp_path / "store.db", seed)
    for _ in range(5):
        rollout.step()
        report = saved_report(rollout.history)
        findings = {each.id: each for each in report.findings}
        fault = [
            each for each in report.findings if each.cause == "first_message_rewritten" and not each.across_releases
        ]
        assert report.readiness
        for row in report.readiness:
            assert bool(row.reasons) == (row.state != "ready")
            assert bool(row.fix_first) == (row.state == "not ready")
            assert not any(findings[each].is_fixed_in(row.release) for each in row.fix_first)
            if rollout.faulty[row.release] and rollout.has_shown:
                # Once a fault is gone, short conversations can't tell that a new release has it again.
                is_unknowable = fault[0].status == "gone" and row.release not in rollout.broke
                assert row.state != "ready" or is_unknowable
    for release in rollout.faulty.keys() & rollout.broke:
        assert command(rollout.history, "report", "--fail-over=0", f"--release={release}").exit_code == 1
