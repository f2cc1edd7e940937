"""Responses that are still arriving share a bounded amount of memory."""

import random

from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime.open_responses import MAX_BYTES, open_responses
from prefixwatch.taps.response_buffer import ResponseBuffer


def streamed(chunks, streams, **options):
    """Returns what was submitted, and the most memory that was counted."""
    submitted, most = [], 0
    request = b'{"type": "thinking"}'
    buffers = [ResponseBuffer(Exchange(url="", request=request), submitted.append, **options) for _ in range(streams)]
    for chunk in chunks:
        for buffer in buffers:
            buffer.add(chunk)
            most = max(most, open_responses.bytes)
    for buffer in buffers:
        buffer.finish()
    assert open_responses.bytes == 0
    return submitted, most


def events(number):
    return [b'data: {"type": "content_block_delta", "index": %d}\n\n' % each * 200 for each in range(number)]


def test_many_streams_are_compressed_and_come_out_whole():
    submitted, most = streamed(events(30), 100)
    assert [each.response for each in submitted] == [b"".join(events(30))] * 100
    assert most <= MAX_BYTES < sum(len(each.response) for each in submitted)


def test_past_the_limit_a_stream_keeps_its_start_and_says_why():
    chunks = [random.Random(seed).randbytes(100_000) for seed in range(10)]
    submitted, most = streamed(chunks, 20)
    cut = [each for each in submitted if each.omitted]
    assert (len(submitted), most <= MAX_BYTES, 0 < len(cut) < 20) == (20, True, True)
    assert {(each.omitted, each.replays_thinking, each.response[:100_000]) for each in cut} == {
        ("memory_pressure", True, chunks[0])
    }


def test_a_batchs_results_come_in_pieces_of_whole_lines():
    body = b"".join(events(900))
    submitted, _ = streamed([body[start : start + 9999] for start in range(0, len(body), 9999)], 1, by_lines=True)
    assert b"".join(each.response for each in submitted) == body
    assert [each.response[-1:] for each in submitted] == [b"\n"] * 3
