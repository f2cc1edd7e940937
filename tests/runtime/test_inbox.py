"""The worker waits to fill a batch, but never when waiting could cost something."""

import pytest

import prefixwatch
from prefixwatch.runtime import inbox
from support.programs import eventually
from support.watch import Chat


@pytest.fixture(autouse=True)
def endless_wait(monkeypatch):
    monkeypatch.setattr(inbox, "BATCH_SECONDS", 3600)


def stored(watch):
    """Without a flush."""
    return watch.registry.get_sample_value("prefixwatch_observations_stored_total")


def test_a_flush_ends_the_wait_of_every_batch_before_it(api, watch, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_BATCH", 2)
    Chat(api.client()).turns(7)
    assert prefixwatch.flush(30)
    assert stored(watch) == 7


def test_enough_requests_end_the_wait(api, watch):
    client = api.client()
    for _ in range(110):
        Chat(client).turn()
    assert eventually(lambda: stored(watch)) >= 100


def test_a_small_queue_is_emptied_before_it_fills(api, watch):
    watch.start(queue_megabytes=1)
    Chat(api.client(), system="x" * 300_000).turns(2)
    assert eventually(lambda: stored(watch)) == 2
