"""What `check` says of each kind of finding."""

import json

import pytest

from support.captures import check, lines, saved
from support.reports import one_line
from support.traffic import Traffic, dropped, listed, text, tool


def latent():
    return Traffic().send(text("One.")).send(text("Two."), system="Be kind.")


def stripped():
    traffic = Traffic(entries=[]).turns(2)
    for message in traffic.messages[1::2]:
        del message["content"][0]
    return traffic.send()


def routing():
    return Traffic(entries=[]).send().send(model="claude-opus-5", entries=dropped(1, reason="model_binding_mismatch"))


def corrupted():
    traffic = Traffic(entries=[]).send()
    traffic.messages[1]["content"][0]["signature"] = ""
    message = "messages.1.content.0: Invalid `signature` in `thinking` block"
    return traffic.exchange(
        traffic.body, 400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    )


def edited():
    return (
        Traffic(entries=[])
        .send()
        .send(system="Be brief.\nBe kind.", tools=[tool("search"), tool("late")], entries=listed(1))
    )


@pytest.mark.parametrize(
    ("traffic", "heading", "summary", "code"),
    [
        (latent, "warning[latent/system_rerendered]", "1 latent edit, but no break", 0),
        (stripped, "warning[stripped/thinking_stripped]", "1 stripped replay, but no break", 0),
        (routing, "warning[routing/model_binding_mismatch]", "1 routing drop, but no break", 0),
        (corrupted, "error[corrupted/signature_corrupted]", "1 corrupted request, but no break", 1),
    ],
)
def test_each_kind_has_its_row(tmp_path, traffic, heading, summary, code):
    path = saved(tmp_path, lines(traffic().captured))
    result, report = check(path), json.loads(check("--json", path).stdout)
    assert (result.exit_code, result.stdout.startswith(heading)) == (code, True)
    assert (summary in result.stdout, "= fix: " in result.stdout) == (True, True)
    assert "other reasons" not in result.stdout
    assert ([each["kind"] for each in report["findings"]], report["breaks"]) == ([traffic.__name__], [])
    assert report["notices"] == []


def test_each_finding_is_printed_once_whatever_its_files(tmp_path):
    output = check(*[saved(tmp_path, lines(edited().captured), name) for name in ("a.jsonl", "b.jsonl")]).stdout
    assert (output.count("[system_rerendered]"), output.count("[tool_set_changed]")) == (1, 1)
    assert one_line(output).count(f"on request 2 of {tmp_path / 'b.jsonl'}") == 2
    assert "2 breaks in 4 requests, 2 of 2 judged conversations broken." in output


def test_a_filter_that_leaves_nothing_is_bad_input(tmp_path):
    result = check("--model=typo", saved(tmp_path, lines(edited().captured)))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "--model matches none of these: claude-fable-5-1." in result.stderr


@pytest.mark.parametrize("entries", [[], None])
def test_a_prediction_is_not_put_in_the_apis_mouth(tmp_path, entries):
    traffic = Traffic(url="https://gateway.example/v1/messages", entries=entries).send().send(system="Be kind.")
    assert "result: predicted, and not confirmed by the API" in check(saved(tmp_path, lines(traffic.captured))).stdout


def test_a_file_that_was_not_all_read_is_not_called_clean(tmp_path):
    result = check(saved(tmp_path, lines(Traffic(entries=[]).turns(2).captured) + b'{"url": "htt'))
    assert (result.exit_code, result.stdout.startswith("Incomplete")) == (2, True)


@pytest.mark.parametrize("status", [400, 500])
def test_a_route_that_refuses_block_binding_is_named_with_its_fix(tmp_path, status):
    traffic, error = Traffic(), {"message": "thinking.adaptive.block_binding: Extra inputs are not permitted"}
    path = saved(tmp_path, lines(traffic.exchange(traffic.body, status, {"error": error}).captured))
    output, report = " ".join(check(path).stdout.split()), json.loads(check("--json", path).stdout)
    assert "1 request failed because the route refused block_binding" in output
    assert ("let anthropic-beta through" in output, "other reasons" in output) == (True, False)
    assert [each["kind"] for each in report["notices"]] == ["block_binding_refused"]
