"""The gate reads only a few values of each break."""

import prefixwatch
from prefixwatch.store.occurrences import breaks_in, broken_conversations
from prefixwatch.store.queries import Filter, Queries
from support.watch import Chat, Watch


def test_a_break_with_two_findings_is_one_row_that_names_both(api, store):
    Watch(store).start(integration="bot", release="1.4")
    chat = Chat(api.client()).turns(2)
    chat.messages[0]["content"] = "Hi."
    chat.turn(system="Be kind.")
    prefixwatch.uninstrument()
    queries = Queries.open(store)
    (found,) = breaks_in(queries, Filter(), None)
    first, second = found.findings

    def read(**where):
        return list(broken_conversations(queries.database, Filter(**where)))

    assert read(since=found.time) == [("bot", "1.4", found.conversation, (first, second))]
    assert read(until=found.time) == read(since=found.time + 1) == read(release=("1.3",)) == []
