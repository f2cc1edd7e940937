from random import Random

from prefixwatch.prefix import entries, keys
from prefixwatch.prefix.digests import KeyedHash
from prefixwatch.prefix.ledger import Ledger
from prefixwatch.prefix.line_digests import LineDigester
from prefixwatch.prefix.line_patches import LinePatcher, line_digests_of
from support.traffic import Traffic

RULES = [f"Rule {n}." if n % 5 else "" for n in range(1, 250)]
of_text = LineDigester(KeyedHash(b"key")).of_text


def with_clock(second):
    return "\n".join([*RULES[:99], f"It is 09:00:{second:02}.", *RULES[99:]])


def test_a_clock_in_a_long_prompt_is_still_found_by_its_line():
    traffic = Traffic(system=with_clock(0)).send()
    for second in (1, 2, 3):
        traffic.send(system=with_clock(second))
    assert [found.first_edit.detail for found in traffic.breaks] == ["line 100: only a time differs"] * 3


def test_a_clock_costs_a_few_bytes_and_keeps_its_base_alive():
    ledger = Ledger()
    patcher = LinePatcher(ledger)
    for second in range(3):
        ledger.take_unsaved()
        patcher.put(second, of_text(with_clock(second)))
    (patch,) = ledger.take_unsaved().values()
    assert len(entries.encode(patch)) < 50
    ledger.forget()
    patcher.put(3, of_text(with_clock(3)))
    assert set(ledger.take_unsaved()) == {keys.line_digests(3), *entries.references(patch)}


def test_another_process_reads_back_every_prompt_whole():
    random, ledger, other = Random(1), Ledger(), Ledger()
    patcher, prompts = LinePatcher(ledger), []
    for digest in range(200):
        lines = list(RULES)
        for _ in range(random.randrange(10)):
            at = random.randrange(len(lines))
            lines[at : at + random.randrange(3)] = random.choices(["", "New.", *RULES[:3]], k=random.randrange(3))
        prompts.append(of_text("\n".join(lines)))
        patcher.put(digest, prompts[-1])
    for key, entry in ledger.take_unsaved().items():
        other.put(key, entries.decode(entries.encode(entry)))
    assert [line_digests_of(digest, other) for digest in range(200)] == prompts
    assert sum(type(entry) is entries.LinePatch for entry in other.entries.values()) > 50
