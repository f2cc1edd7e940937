"""What changed, said with no text kept."""

import pytest

from support.traffic import Traffic, tool, user


def first_edit(traffic):
    return traffic.breaks[0].first_edit


@pytest.mark.parametrize(
    ("before", "after", "detail"),
    [
        ("Today is 2026-12-31.", "Today is 2027-01-01.", "only a date differs"),
        ("It is Thursday, 31 December 2026.", "It is Friday, 1 January 2027.", "only a date differs"),
        ("Date: Dec 31st, 2026", "Date: Jan 1st, 2027", "only a date differs"),
        ("Today is Monday.", "Today is Tuesday.", "only a date differs"),
        ("Now: 9:59 AM", "Now: 10:00 PM", "only a time differs"),
        ("Now: 2026-12-31T23:59:59Z", "Now: 2027-01-01T00:00:01Z", "only a date and a time differ"),
        ("Now: 2027-01-01T00:00:01.25+00:00", "Now: 2027-01-01T00:00:02.5+00:00", "only a time differs"),
        ("You have 9 credits.", "You have 1,000 credits.", "only a number differs"),
        (
            "Session 0b1c9e4a-1111-4222-8333-944455556666",
            "Session ffffffff-1111-4222-8333-abcdefabcdef",
            "only an id differs",
        ),
        ("Request req_011Cgsu3thfC8gd7", "Request req_01ZzYy9xXwW8vVuU", "only an id differs"),
        ("Two words.", "Two   words.", "only whitespace differs"),
        ("Today is 2026-12-31, in Paris.", "Today is 2027-01-01, in Rome.", "the text differs"),
        ("You may refund.", "You must refund.", "the text differs"),
        ("Plan: basic 1", "Plan: gold 2", "the text differs"),
    ],
)
def test_a_system_line_and_its_kind_of_change(before, after, detail):
    traffic = Traffic(system=f"\nOne.\nTwo.\n{before}\nLast.").send().send(system=f"\nOne.\nTwo.\n{after}\nLast.")
    assert first_edit(traffic).detail == f"line 4: {detail}"


def test_a_date_and_other_text_in_one_block_are_two_edits():
    traffic = Traffic(system="On 2026-12-31.\nBe brief.").send().send(system="On 2027-01-01.\nBe kind.")
    details = [edit.detail for edit in traffic.breaks[0].edits]
    assert details == ["line 1: only a date differs", "line 2: the text differs"]


def test_a_number_that_moves_with_changed_text_is_part_of_it():
    traffic = Traffic(system="Files:\n1. a\n2. b\nEnd.").send().send(system="Files:\n1. new\n2. a\n3. b\nEnd.")
    assert [edit.detail for edit in traffic.breaks[0].edits] == ["line 2: it was added"]


@pytest.mark.parametrize(
    ("after", "detail"),
    [
        ("A\nNew\nB\nC", "line 2: it was added"),
        ("A\nC", "line 2: it was removed"),
        ("A\n\nB\nC", "line 2: only whitespace differs"),
    ],
)
def test_lines_added_and_removed(after, detail):
    assert first_edit(Traffic(system="A\nB\nC").send().send(system=after)).detail == detail


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        ({"default": 2}, "input_schema.properties.limit.default: only a number differs"),
        ({"type": "integer"}, "input_schema.properties.limit.type: the text differs"),
        ({"maximum": 9}, "input_schema.properties.limit.maximum: it was added"),
    ],
)
def test_a_tool_field(change, detail):
    changed = tool("search")
    changed["input_schema"]["properties"]["limit"] |= change
    assert first_edit(Traffic().send().send(tools=[changed])).detail == detail


def test_a_message_block_has_its_role_type_and_sizes():
    traffic = Traffic().send(then=user("Twelve bytes")).send()
    traffic.messages[2] = user("é")
    assert first_edit(traffic.send()).detail == "user text went from 12 to 2 bytes"
