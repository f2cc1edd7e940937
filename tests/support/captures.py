"""Writes captures, and checks them in this process."""

import json

from typer.testing import CliRunner

from prefixwatch.captures.reader import load_captures
from prefixwatch.captures.sources import sources_in
from prefixwatch.cli.main import app
from prefixwatch.model.exchange import Labels
from support.traffic import Traffic, listed

# The one break of `edited()`: its request, outcome and cause.
BREAK = (3, "allowed", "system_rerendered")


def edited():
    """The request and response bodies of three turns. The third has another system prompt."""
    traffic = Traffic(entries=[]).tool_turns(1).send().send(system="Other.", entries=listed(1, 3))
    return [(each["request"]["body"], each["response"]["body"]) for each in traffic.captured]


def bodies(*conversations):
    return [each["request"]["body"] for traffic in conversations for each in traffic.captured]


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()


def saved(folder, data, name="traffic.jsonl"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
    return folder / name


def check(*arguments):
    return CliRunner().invoke(app, ["check", *map(str, arguments)], catch_exceptions=False)


def breaks(result):
    return [(b["request"], b["outcome"], b["edits"][0]["cause"]) for b in json.loads(result.stdout)["breaks"]]


def found(*paths):
    """The breaks in files that are read without complaint."""
    result = check("--json", *paths)
    assert result.exit_code == (1 if breaks(result) else 0), result.stderr
    return breaks(result)


def refusal(*paths):
    """The one message for files that can't be judged."""
    result = check(*paths)
    assert result.exit_code == 2, result.output
    (message,) = result.stderr.splitlines()
    return message


class _Collector(list):
    unusable = ()
    load = list.extend


def exchanges_in(*paths):
    """What the analysis would be given, and the messages for the user."""
    exchanges = _Collector()
    problems, notes = load_captures(exchanges, sources_in(paths)[0], Labels())
    return exchanges, [problem.message for problem in problems] + notes
