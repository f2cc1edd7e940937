import pytest

import prefixwatch
from prefixwatch.taps import response_buffer
from prefixwatch.testing import serve
from support.programs import python
from support.watch import Chat, first_edits


def submit(client, **requests):
    return client.messages.batches.create(
        requests=[{"custom_id": name, "params": body} for name, body in requests.items()]
    ).id


@pytest.mark.integration
def test_results_are_matched_in_another_process_and_counted_once(api, watch):
    healthy, broken = Chat(api.client()).turns(1), Chat(api.client()).turns(1)
    with prefixwatch.context(integration="nightly"):
        batch = submit(api.client(), a=healthy.request(), b=broken.request(system="Be kind."))
    assert watch.report().totals.requests == 2
    download = f"""
        import anthropic, prefixwatch
        prefixwatch.instrument()
        for _ in range(2):
            assert len(list(anthropic.Anthropic(api_key="x").messages.batches.results("{batch}"))) == 2
    """
    with serve(api.handle) as url:
        python(download, ANTHROPIC_BASE_URL=url, PREFIXWATCH_STORE=watch.store)
    report = watch.report(integration=("nightly",))
    assert (report.totals.clean, report.totals.mismatch) == (1, 1)
    assert first_edits(report.breaks) == [("system_rerendered", "system.0")]
    assert report.breaks[0].outcome == "dropped"


def test_thinking_from_a_long_batch_is_recorded(api, watch, monkeypatch):
    monkeypatch.setattr(response_buffer, "_RESULTS_PIECE_BYTES", 1000)
    chat = Chat(api.client())
    batch = submit(chat.client, **{f"n{number}": chat.request() for number in range(20)})
    *_, last = chat.client.messages.batches.results(batch)
    chat.append(last.result.message)
    chat.turn(system="Be kind.")
    report = watch.report()
    assert (report.totals.requests, first_edits(report.breaks)) == (21, [("system_rerendered", "system.0")])
