import time

from prefixwatch.model.exchange import Exchange
from prefixwatch.runtime.queue import OpenRequest, Queue


def test_digests_are_batched_by_the_size_of_their_bodies_with_no_wait_between_batches():
    queue = Queue(2**20)
    for _ in range(3):
        queue.put(Exchange(url="", digested_bytes=5 * 2**20))
    assert len(queue.take(0).exchanges) == 2
    started = time.monotonic()
    assert len(queue.take(30).exchanges) == 1
    assert time.monotonic() - started < 30


def test_a_body_is_digested_ahead_of_a_backlog():
    queue = Queue(2**20)
    for _ in range(10):
        queue.put(Exchange(url="", digested_bytes=5 * 2**20))
    queue.put_urgent(request := OpenRequest(Exchange(url="")))
    assert queue.take(0).open_requests == [request]
