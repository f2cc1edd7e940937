"""Every cause: what it means, and the append-only way to do the same thing."""

from textwrap import dedent
from typing import NamedTuple


class Cause(NamedTuple):
    title: str
    explanation: str
    fix: str
    code: str


AFTER_A_400 = (
    'Resending won\'t help. Set thinking.block_binding.prefix_mismatch_behavior to "drop_block" for the rest of '
    "that conversation only, then fix the edit."
)

_COMPACT_FIX = (
    "Let the server shorten the history, with threshold or on-demand compaction (beta compact-2026-09-04), and never "
    "in the middle of a tool round. Or restart from a summary alone, or strip the thinking of the turns that you keep."
)
_COMPACT_CODE = """
    # Between tool rounds: `older` must not end with an unanswered tool_use.
    older, kept = messages[:cut], messages[cut:]
    summary = client.beta.messages.create(
        model=model, max_tokens=4096, system=system, tools=tools, messages=older,
        compaction={"type": "summarize"}, betas=["compact-2026-09-04"],
    )
    messages = [{"role": "assistant", "content": summary.content}, *kept]
"""
_REPLAY_CODE = """
    response = client.messages.create(model=model, max_tokens=4096, messages=messages)
    # Every block, as received: thinking with empty text and redacted_thinking too.
    messages.append({"role": "assistant", "content": response.content})
"""


def _cause(title: str, explanation: str, fix: str, code: str) -> Cause:
    return Cause(title, explanation, fix, dedent(code).strip())


CAUSES = {
    "system_rerendered": _cause(
        "The system prompt changed",
        "The system prompt isn't the one that the conversation's thinking was produced under. A date, a mode or a "
        "reloaded file in it is the usual reason.",
        'Render the system prompt once per conversation. Append changes as role: "system" messages, never between a '
        "tool_use and its result. Text that others can edit, such as a reloaded file, goes in a user turn instead.",
        """
        system = conversation.system  # rendered on the first turn, and stored with the history
        messages.append({"role": "user", "content": question})
        if today != conversation.date:
            messages.append({"role": "system", "content": f"Today is {today}."})
            conversation.date = today
        """,
    ),
    "tool_set_changed": _cause(
        "A tool was added or removed",
        "The list of tools isn't the one that the conversation's thinking was produced under.",
        "Declare every tool at the start, late ones with defer_loading. Bring them in and out with tool_addition and "
        "tool_removal (beta mid-conversation-tool-changes-2026-07-01), or switch tools off with tool_choice.",
        """
        tools = [search, {**calendar, "defer_loading": True}]  # the same on every request
        # After a user turn, with betas=["mid-conversation-tool-changes-2026-07-01"]:
        messages.append({"role": "system", "content": [
            {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "calendar"}},
        ]})
        """,
    ),
    "tool_schema_changed": _cause(
        "A tool's definition changed",
        "A tool kept its name, but its description or schema isn't the one that the thinking was produced under.",
        "Freeze each definition for the life of a conversation, or redefine the tool in a tool_addition (betas "
        "inline-tools-2026-09-15 and mid-conversation-tool-changes-2026-07-01).",
        """
        tools = conversation.tools  # stored on the first turn
        # After a user turn, with both betas:
        messages.append({"role": "system", "content": [
            {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": new_definition}},
        ]})
        """,
    ),
    "first_message_rewritten": _cause(
        "The opening message was rebuilt",
        "The first message differs from the one that was sent before, often because it carries fresh context.",
        "Freeze the opening message, and append what changed to the newest user turn.",
        """
        # messages[0] stays as it was first sent.
        messages.append({"role": "user", "content": [
            {"type": "text", "text": f"Updated context: {context}"},
            {"type": "text", "text": question},
        ]})
        """,
    ),
    "rolling_truncation": _cause(
        "The oldest messages were removed",
        "A sliding window dropped the start of the history, which all the thinking that was kept depends on.",
        _COMPACT_FIX,
        _COMPACT_CODE,
    ),
    "tail_kept": _cause(
        "Messages were cut from the middle",
        "The opening and the latest turns were kept, and messages between them were removed.",
        _COMPACT_FIX + " Server-side context editing also leaves the prefix intact.",
        _COMPACT_CODE,
    ),
    "compaction_summary": _cause(
        "Messages were replaced by a summary",
        "The client summarised older messages and kept the later turns, whose thinking depends on the originals. A "
        "summary written in the background also invalidates the turns produced before it is swapped in.",
        _COMPACT_FIX,
        _COMPACT_CODE,
    ),
    "tool_results_rewritten": _cause(
        "An old tool result was changed",
        "A tool result that the model had already seen was trimmed, cleared or rewritten.",
        "Bound a result before it is first sent, and leave it alone afterwards. Clear old results with server-side "
        "context editing.",
        """
        result = {"type": "tool_result", "tool_use_id": call.id, "content": output[:20_000]}
        messages.append({"role": "user", "content": [result]})
        client.beta.messages.create(
            model=model, max_tokens=4096, tools=tools, messages=messages,
            context_management={"edits": [{"type": "clear_tool_uses_20250919"}]},
            betas=["context-management-2025-06-27"],
        )
        """,
    ),
    "tool_use_rewritten": _cause(
        "An old tool call was changed",
        "A tool call's input isn't what was sent before, often because the application normalised it in place.",
        "Replay the call as it was received, and normalise a copy.",
        """
        messages.append({"role": "assistant", "content": response.content})
        arguments = normalise(copy.deepcopy(call.input))
        """,
    ),
    "block_removed": _cause(
        "A block was removed from an earlier message",
        "A block that was sent before is gone. It is typically a reminder that is moved to the newest turn each time.",
        'Send a reminder as a system message with clear_at: "next_user_message" (beta '
        "mid-conversation-system-clear-at-2026-08-21), after any tool results, and leave it in place.",
        """
        messages.append({"role": "user", "content": tool_results})
        # With betas=["mid-conversation-system-clear-at-2026-08-21"]. Never remove it.
        messages.append({"role": "system", "content": reminder, "clear_at": "next_user_message"})
        """,
    ),
    "block_inserted": _cause(
        "Something was inserted into the past",
        "A block or a message was added in front of thinking that had been produced without it.",
        "Append new material at the end of the conversation, after any tool results.",
        """
        messages.append({"role": "user", "content": [*tool_results, {"type": "text", "text": note}]})
        """,
    ),
    "system_message_edited": _cause(
        "A system message was changed or moved",
        'A role: "system" message inside the conversation changed, vanished, or was moved into the system prompt.',
        "Store each system message with the history and replay it where it stood. To change it, append another, "
        "never between a tool_use and its result.",
        """
        messages.append({"role": "user", "content": question})
        messages.append({"role": "system", "content": f"The mode is now {mode}."})
        save(messages)  # system messages too
        """,
    ),
    "media_stripped": _cause(
        "An image or document was removed or changed",
        "An image or a document that the model had already seen was dropped, scaled or replaced.",
        "Scale media once, before it is first sent. To keep requests small, upload it and refer to its file_id.",
        """
        file = client.beta.files.upload(file=scaled_image)
        image = {"type": "image", "source": {"type": "file", "file_id": file.id}}
        messages.append({"role": "user", "content": [image, {"type": "text", "text": question}]})
        """,
    ),
    "message_rewritten": _cause(
        "An earlier message was changed",
        "The content of an earlier message isn't what was sent before.",
        "Replay each message as it was sent. Redact or reformat it before the first send, not afterwards.",
        """
        messages.append({"role": "user", "content": redact(question)})  # once, on the way in
        """,
    ),
    "reserialized": _cause(
        "The history went through a lossy round trip",
        "Blocks in several messages differ slightly, as when a history is saved in another format and rebuilt.",
        "Store the JSON that went over the wire, and replay that.",
        """
        messages.append({"role": "assistant", "content": response.to_dict()["content"]})
        save(json.dumps(messages))
        messages = json.loads(load())
        """,
    ),
    "predecessor_missing": _cause(
        "A thinking block left the chain",
        "Each thinking block must follow the one that it followed when it was produced. One in the middle is missing "
        "or has moved. Serializers that skip blocks with empty text do this.",
        "Send back every thinking block, in order, empty ones too.",
        _REPLAY_CODE,
    ),
    "changed_downstream": _cause(
        "The prefix changed after it was observed",
        "The API reports a mismatch, but the prefix that left this process matches the block's record.",
        "Check the suspects: serve fixed bytes behind each URL or use a file_id, replay the mcp_tool_listing block to "
        "pin an MCP server's tools, and observe behind any gateway that rewrites requests.",
        """
        # Point the gateway at a proxy, to see what it really sends:
        #   prefixwatch proxy --upstream https://api.anthropic.com --port 8787
        """,
    ),
    "unobserved": _cause(
        "The block was produced out of sight",
        "The API reports a mismatch for a block that prefixwatch has no record of, so the edit can't be named, and "
        "it may be a repeat. Many of these mean that replicas don't share a store.",
        "Attach prefixwatch where the block was produced, and give all replicas one store and one key.",
        """
        # On every replica, with the same PREFIXWATCH_KEY:
        prefixwatch.instrument(store="postgresql://prefixwatch@db/prefixwatch")
        """,
    ),
}
