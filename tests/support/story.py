"""Traffic for the app's tests, small enough to work out each figure by hand. Each integration shows one thing."""

from prefixwatch.model.exchange import CallSite
from prefixwatch.model.tally import minute_of
from support.history import History
from support.traffic import tool
from support.watch import ENFORCING_MODEL

AWKWARD = [
    '<img src="http://127.0.0.1:1/x" onerror="alert(1)">',
    "**bold** [link](http://127.0.0.1:1) :red[x] $x$",
    "=1+1",
    "订单 a&b=c#d 'x'",
    "w" * 200,
]
FRAMES = ("llm.py:7 in ask", "cart.py:41 in reply", "views.py:12 in post")
LONG_PROMPT = "Answer in full sentences. " * 2000


def write_story(store):
    history = history_of_this_minute(store)
    for write in (write_incident, _small_integrations, _other_kinds, _conversations):
        write(history)
    history.save()
    for name in AWKWARD:
        chat = history.chat(name, conversation=name, release=name, account=name, minutes_ago=200)
        chat.turns(2, system=f"Be brief.\n{name}").turns(system="Be brief.\nz", tools=[tool(name)])
    _edits_of_text(history)
    history.save(capture_content=True)
    return history


def history_of_this_minute(store):
    """It counts from the minute's start, so that no conversation straddles two."""
    history = History(store)
    history.now = minute_of(history.now)
    return history


def write_incident(history, integration="checkout"):
    """It broke 4 conversations 90 minutes ago, none of 30 at 45 minutes, and all 25 since release 1.10."""
    for _ in range(4):
        history.chat(integration, release="1.9", minutes_ago=90).turns().turns(tools=[tool("pay")])
    for _ in range(30):
        history.chat(integration, release="1.9", minutes_ago=45).turns(2)
    for _ in range(25):
        chat = history.chat(
            integration, release="1.10", minutes_ago=3, model=ENFORCING_MODEL, call_site=CallSite(FRAMES)
        )
        chat.turns(system="It is 09:00.").turns(system="It is 09:01.")
        history.chat(integration, release="1.10", minutes_ago=3).turns()


def _small_integrations(history):
    for _ in range(5):
        history.chat("small", minutes_ago=50).turns().turns(system="Be kind.")
    history.chat("gateway", beta=False, minutes_ago=50).turns(2).turns(system="Be kind.")
    history.chat("calm-gateway", beta=False, minutes_ago=50).turns(3)


def _other_kinds(history):
    """`losses` has one finding of each kind that is no break, but for `cache`."""
    latent = history.chat("losses", thinking={"type": "disabled"}, cache_control={"type": "ephemeral"}, minutes_ago=120)
    latent.turns(system=f"It is 09:00.\n{LONG_PROMPT}").turns(system=f"It is 09:01.\n{LONG_PROMPT}")
    stripped = history.chat("losses", minutes_ago=120, call_site=CallSite(FRAMES[:1], "crewai/1.0.0"))
    for _ in range(4):
        for message in stripped.messages[1::2]:
            message["content"] = message["content"][-1:]
        stripped.turns()
    history.chat("losses", minutes_ago=120).turns().turns(model="claude-sonnet-5")
    corrupted = history.chat("losses", minutes_ago=120).turns()
    corrupted.messages[1]["content"][0]["signature"] = ""
    corrupted.turns(2)


def _conversations(history):
    history.long = history.chat("agent", conversation="12", minutes_ago=30).turns(137).turns(163, system="Be kind.")
    noisy = history.chat("agent", conversation="noisy", minutes_ago=20)
    for number in range(60):
        noisy.turns(system=f"Step {number}.")
    forked = history.chat("agent", conversation="forked", minutes_ago=25).turns(2).fail(529).turns()
    forked.messages[2:] = [{"role": "user", "content": "Another question."}]
    forked.turns()
    history.chat("small", conversation="forked", minutes_ago=50).turns()
    history.failed = history.chat("agent", minutes_ago=25).fail(529)


def _edits_of_text(history):
    summary = [{"role": "user", "content": "In short"}]
    for name, start, replacement in (("truncated", 0, []), ("cut", 2, []), ("summarised", 0, summary)):
        chat = history.chat("texts", conversation=name, minutes_ago=300).turns(4)
        chat.messages[start : start + 2 + len(replacement)] = replacement
        chat.turns()
    history.chat("texts", conversation="line ends", minutes_ago=300).turns(system="A.\nB.").turns(system="A.\r\nB.")
