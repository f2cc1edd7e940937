"""Released stores hold these values, as commit 23ab699 made them. A change to any turns old records into breaks."""

import json
import random
from hashlib import blake2b

import pytest
from xxhash import xxh3_128_digest

from prefixwatch.model.exchange import Position
from prefixwatch.model.transformations import Transformation
from prefixwatch.prefix import keys
from prefixwatch.prefix.digests import PRIME, SLICE_BYTES, KeyedHash
from prefixwatch.prefix.fingerprinter import Fingerprinter
from prefixwatch.store.writer import key_check
from prefixwatch.wire.request import parse_request

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
BLOCKS = {
    "text": {"type": "text", "text": " Héllo 订单. "},
    "cited text": {"type": "text", "text": "So.", "citations": [{"type": "char_location", "document_index": 0}]},
    "thinking": {"type": "thinking", "thinking": "Hm.", "signature": "signed"},
    "redacted_thinking": {"type": "redacted_thinking", "data": "opaque"},
    "image": IMAGE,
    "document": {"type": "document", "source": {"type": "url", "url": "https://example.com"}},
    "tool_use": {"type": "tool_use", "id": "toolu_1", "name": "search", "input": {"q": "a", "limit": 1.0}},
    "tool_result": {"type": "tool_result", "tool_use_id": "toolu_1", "content": [IMAGE], "is_error": False},
    "server_tool_use": {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
    "tool_addition": {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "late"}},
    "mcp addition": {"type": "tool_addition", "tool": {"type": "mcp_toolset_reference", "server_name": "crm"}},
    "signed compaction": {"type": "compaction", "content": "Summary.", "signature": "signed"},
    "compaction": {"type": "compaction", "content": "Summary."},
    "fallback": {"type": "fallback", "to": {"model": "claude-opus-5-5"}},
    "unknown": {"type": "hologram", "beams": [1, None]},
}
REQUEST = {
    "system": "Rules.\nIt is 2027-01-01 09:00, for user 81.",
    "tools": [{"name": "search", "input_examples": [{"q": "a"}]}],
    "messages": [
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "Short."},
        {"role": "system", "content": "Reminder.", "clear_at": "next_user_message"},
        {"role": "assistant", "content": "Long enough to tell one conversation from another. " * 2},
    ],
}
# The block's digest and identity, and the chain and layout of a message that holds it.
DIGESTS = {
    "text": (0x15D9BAEFEEEDD000, 0x0, 0x15D9BAEFEEEDD000, 0xD13A3F692BB6A21),
    "cited text": (0x1D7067873E800AFF, 0x0, 0x1D7067873E800AFF, 0x556618E5C7378B8),
    "thinking": (0x6CE6BB73A47DA3A, 0x0, 0x0, 0xABFF1EFE0260910),
    "redacted_thinking": (0x31855937B52030, 0x0, 0x0, 0x1547FB9C58C055DD),
    "image": (0x11B57FFEF8824AF9, 0x0, 0x11B57FFEF8824AF9, 0x1D6A1C526FE6F9E7),
    "document": (0x1CFD90910C09A6FC, 0x0, 0x1CFD90910C09A6FC, 0x1FA025003083099D),
    "tool_use": (0xE5A167CA7FF3123, 0xEDBA0030, 0xE5A167CA7FF3123, 0x2FB5EECA4C00D1E),
    "tool_result": (0xD0A79993D5A8CF4, 0xEDBA0030, 0xD0A79993D5A8CF4, 0x10B2612F114FF1CD),
    "server_tool_use": (0x1FE4DF2C1596E79, 0x604F7A17, 0x1FE4DF2C1596E79, 0xB852DD7C6689266),
    "tool_addition": (0x763F2BFF5A4C634, 0x0, 0x763F2BFF5A4C634, 0x1C349F09D870F3E8),
    "mcp addition": (0x107FC116660F8F6B, 0x0, 0x107FC116660F8F6B, 0x145096DE44D81CB3),
    "signed compaction": (0xEF4B2927EBDA5FA, 0x6CE6BB73A47DA3A, 0xEF4B2927EBDA5FA, 0xB66945E63537BF5),
    "compaction": (0x140298C4211273C4, 0x1B63505AFE05F6F3, 0x140298C4211273C4, 0x13E5752AB323436A),
    "fallback": (0x0, 0x0, 0x0, 0xE155A606FA866D0),
    "unknown": (0x1BEA29E385615673, 0x0, 0x1BEA29E385615673, 0xB79CC171248DCF2),
}


def prefix_of(body, fingerprinter=None):
    return (fingerprinter or Fingerprinter(b"golden")).of_request(parse_request(json.dumps(body).encode()))


@pytest.mark.parametrize("name", BLOCKS)
def test_each_type_of_block(name):
    content = [BLOCKS[name], {"type": "thinking", "signature": "s"}]
    history = prefix_of({"messages": [{"role": "assistant", "content": content}]}).history
    block = history.steps[0].message.blocks[0]
    assert (block.digest, block.identity, history.chain, history.layouts[-1]) == DIGESTS[name]


def test_a_whole_request():
    fingerprinter = Fingerprinter(b"golden")
    prefix = prefix_of(REQUEST, fingerprinter)
    assert (prefix.system.key, prefix.tools.key) == (0x7AF5745FD72593D, 0xAEC7255FD9CBD38)
    assert (prefix.history.chain, prefix.history.layouts[-1]) == (0x13DEE06AF0E5D3F2, 0x8D958DAC4B91442)
    assert [turn.in_context for turn in prefix.history.turns_without_thinking] == [
        0x14E90D336C0BF44,
        0x14DF5D37CC6F47DE,
    ]
    ((_, system),) = fingerprinter.system_line_digests(prefix, {prefix.system.blocks[0].digest})
    ((_, tool),) = fingerprinter.tool_line_digests(prefix, {prefix.tools.tools[0].digest})
    assert system.rows.hex() == "5bee05995bee0599000000000000000097e064c62fc0cc7b88187f3534920000"
    assert tool.rows.hex() == "2f9266a22f9266a20000000000000000b9aab8d8b9aab8d80000000000000000"


@pytest.mark.parametrize(
    ("key", "released"),
    [
        (keys.summary(5), 0x1E41305517CCE6C5),
        (keys.line_digests(5), 0x167B7474C2E8CB53),
        (keys.line_base(5), 0x15E6315A6B492440),
        (keys.accepted(5), 0x1B7E23FC9654489E),
        (keys.named_conversation_0001("é-81"), 0xFD53C04D8D05548),
        (keys.joined_conversation(5), 0xF125F48187D61A5),
        (keys.thread("msg_1"), 0x3E279122AEAF8AC),
        (keys.checking_route("aws.bedrock", "h"), 0x155DEF433DCE8855),
        (keys.turn_after(5), 0x18AAEA774D7736F4),
        (keys.turn_after_next(5), 0x1639389F11F44944),
        (keys.overruled(5), 0x1DAFFD99D87E860F),
        (keys.submission("b", "c"), 0x346EB5DB58070E4),
        (keys.occurrence("edit", 5), 0x18E42AE79302AD14),
        (keys.finding("bot", "tail_kept", "messages.*", False), 0x18594949F8D1E23D),
        (keys.unseen_block(5, "p"), 0x198B1E2849ADD0AB),
        (keys.unseen_block_of_response("msg_1", 1.5, Position("f", 2, 3), "p"), 0xC6BF45A829315F5),
        (keys.receipt(keys.imported((1, 2, 3), (200, "msg_1", "req_1", 4), 1.5), 1), 0xF41283F8FF53A3A),
        (keys.receipt(keys.imported([Transformation("t", "r", "p")], (200, "", "", 4), 0.0), 2), 0x3042C2C5B5972EA),
        (keys.lost_block(5), 0x2000000000000005),
        (keys.judged_conversation(8), 9),
        (keys.broken_conversation(8), 10),
        (keys.exposed_conversation(8), 11),
        (keys.conversation_with_finding(8, 16, is_break=True), 24),
        (key_check(b"golden"), "044c4e19cb69f442"),
    ],
)
def test_each_kind_of_key(key, released):
    assert key == released


@pytest.mark.parametrize("size", [SLICE_BYTES, SLICE_BYTES + 1, 5 * SLICE_BYTES + 7])
def test_hashing_in_slices_gives_the_digest_of_the_whole(size):
    data = random.Random(size).randbytes(size)
    keyed = blake2b(b"prefixwatch" + xxh3_128_digest(data), key=blake2b(b"key").digest(), digest_size=8)
    assert KeyedHash(b"key")(data) == int.from_bytes(keyed.digest()) % PRIME
