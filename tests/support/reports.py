"""Traffic of whole releases, and the commands that report on it, run in this process."""

from typer.testing import CliRunner

from prefixwatch.cli.main import app
from support.watch import report_of

DAY = 24 * 60


def serve(history, release, start, end=None, *, healthy=0, broken=0, turns=3, integration="app", **options):
    """Conversations spread evenly from `start` minutes ago to `end`. A broken one gets a new prompt at turn 3."""
    for number, is_broken in ((healthy, False), (broken, True)):
        for index in range(number):
            minutes_ago = start - (start - (start - 0.5 if end is None else end)) * index / number
            chat = history.chat(integration, minutes_ago=minutes_ago, release=release, **options)
            chat.turns(2).turns(system="Be kind.") if is_broken else chat.turns(turns)


def saved_report(history, **where):
    history.save()
    return report_of(history.store, **where)


def command(history, name, *arguments):
    history.save()
    return CliRunner().invoke(app, [name, "--store", str(history.store), *arguments], catch_exceptions=False)


def one_line(text):
    return " ".join(text.split())
