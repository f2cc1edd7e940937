"""Every cause: what it means, and the append-only way to do the same thing."""

from textwrap import dedent
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

Kind = Literal["edit", "latent", "stripped", "routing", "corrupted"]
EditCause = Literal[
    "system_rerendered",
    "tool_set_changed",
    "tool_schema_changed",
    "first_message_rewritten",
    "rolling_truncation",
    "tail_kept",
    "compaction_summary",
    "tool_results_rewritten",
    "tool_use_rewritten",
    "tool_call_removed",
    "prompt_swapped",
    "block_removed",
    "block_inserted",
    "system_message_edited",
    "media_stripped",
    "message_rewritten",
    "reserialized",
    "predecessor_missing",
    "changed_downstream",
    "unobserved",
]
StrippedCause = Literal["thinking_stripped", "empty_blocks_skipped"]
RoutingCause = Literal["model_binding_mismatch", "organization_binding_mismatch", "end_user_binding_mismatch"]
CorruptedCause = Literal["thinking_modified", "signature_corrupted"]
# mypy checks the names. At run time any is accepted, since the API or a newer version's store may bring another.
if TYPE_CHECKING:
    Cause = EditCause | StrippedCause | RoutingCause | CorruptedCause
else:
    Cause = str

KINDS: tuple[Kind, ...] = get_args(Kind)
CAUSES_BY_KIND: dict[Kind, tuple[Cause, ...]] = {
    "edit": get_args(EditCause),
    "latent": get_args(EditCause),
    "stripped": get_args(StrippedCause),
    "routing": get_args(RoutingCause),
    "corrupted": get_args(CorruptedCause),
}


class Description(NamedTuple):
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


def _cause(title: str, explanation: str, fix: str, code: str) -> Description:
    return Description(title, explanation, fix, dedent(code).strip())


CAUSES: dict[Cause, Description] = {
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
    "tool_call_removed": _cause(
        "A tool call was removed from an earlier turn",
        "A call, with any result, left a turn that otherwise stayed. Repairs of unanswered calls do this.",
        "Keep the call, and answer it with an error result.",
        """
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "Interrupted.", "is_error": True}
        messages.append({"role": "user", "content": [result]})
        """,
    ),
    "prompt_swapped": _cause(
        "Thinking was replayed under another call's prompt",
        "A summariser or a hand-off sent the history, thinking included, with its own system prompt and tools.",
        "Strip the thinking from the history that the other call gets, and from what it returns.",
        "",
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
    "thinking_stripped": _cause(
        "The client didn't send thinking back",
        "Turns were replayed without their thinking, so the model lost that reasoning. The API doesn't report this.",
        "Send back each assistant turn as it was received.",
        _REPLAY_CODE,
    ),
    "empty_blocks_skipped": _cause(
        "Thinking blocks with empty text were left out",
        "Each block that was left out had empty text, which points to a serializer that skips them. Their signatures "
        "hold the reasoning.",
        "Send back every thinking block, empty ones too.",
        _REPLAY_CODE,
    ),
    "model_binding_mismatch": _cause(
        "The conversation moved to a model that can't read its thinking",
        "The API dropped the thinking, since the request went to another model than the one that produced it.",
        "Keep each conversation on one model, fallbacks included, or move it only to a newer one.",
        "",
    ),
    "organization_binding_mismatch": _cause(
        "The conversation moved to another account",
        "The API dropped the thinking, since the request came from another account than the one that produced it.",
        "Keep each conversation on one account: choose the key or cloud by conversation, and not by request.",
        "",
    ),
    "end_user_binding_mismatch": _cause(
        "The conversation moved to another end user",
        "The API dropped the thinking, since the request names another end user than the one it was produced for.",
        "Send the same end user with every request of a conversation.",
        "",
    ),
    "thinking_modified": _cause(
        "A thinking block came back changed",
        "The latest assistant turn's thinking isn't as it was received. The API rejects this and every later request.",
        "Store each assistant turn whole, and send it back as it was received.",
        _REPLAY_CODE,
    ),
    "signature_corrupted": _cause(
        "A thinking block's signature came back damaged",
        "The signature is empty, cut or another provider's. The API rejects this and every later request.",
        "Store the whole signature. In a stream, take the turn from the SDK's final message.",
        _REPLAY_CODE,
    ),
}
_UNKNOWN_CAUSE = Description(
    "Thinking was lost for a reason that this version doesn't know",
    "The API, or a newer prefixwatch that shares the store, gave this reason.",
    "Upgrade prefixwatch.",
    "",
)


def describe(cause: Cause) -> Description:
    return CAUSES.get(cause, _UNKNOWN_CAUSE)
