"""Every cause: what it means, and the way to avoid it. The code for each fix is in insights/fixes."""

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
    on_older_models: str = ""
    """The fix for a model that may lack compaction and mid-conversation system messages, where it differs."""


AFTER_A_400 = (
    "Resending won't help. For the rest of that conversation only, keep thinking on and set "
    'thinking.block_binding.prefix_mismatch_behavior to "drop_block", with the beta '
    "thinking-binding-controls-2026-08-01. Or strip all of its thinking. Both cost that reasoning. Then fix the edit."
)

_COMPACT = (
    "Let the server shorten the history, with threshold compaction or, outside Bedrock, on-demand compaction between "
    "tool rounds. Or restart from a summary alone, or strip the thinking of the turns that you keep, which costs that "
    "reasoning."
)
_RESTART = (
    "Shorten the history seldom and by a lot, between tool rounds: restart from a summary alone, or strip the thinking "
    "of the turns that you keep, which costs that reasoning."
)
_UNBLOCK = " To unblock a conversation that has the 400, strip all of its thinking, which costs that reasoning."

CAUSES: dict[Cause, Description] = {
    "system_rerendered": Description(
        "The system prompt changed",
        "The system prompt isn't the one that earlier turns were sent with. A date, a mode or a reloaded file in it is "
        "the usual reason.",
        "Render the system prompt once per conversation, and send what changes in the newest user turn. Your own "
        'instructions can follow that turn as a role: "system" message. Text that others can edit, such as a reloaded '
        "file, must not.",
        "Render the system prompt once per conversation, and send what changes in the newest user turn.",
    ),
    "tool_set_changed": Description(
        "A tool was added or removed",
        "The list of tools isn't the one that earlier turns were sent with.",
        "Declare every tool at the start, late ones with defer_loading. Bring them in and out with tool_addition and "
        "tool_removal (beta mid-conversation-tool-changes-2026-07-01), or switch tools off with tool_choice.",
        "Send the same tools on every request. Switch them off with tool_choice, and answer a call to one that isn't "
        "available yet with an error result.",
    ),
    "tool_schema_changed": Description(
        "A tool's definition changed",
        "A tool kept its name, but its description or schema isn't the one that earlier turns were sent with.",
        "Freeze each definition for the life of a conversation. On the Claude API, a tool_addition can redefine a tool "
        "(beta inline-tools-2026-09-15, in place of the tool-changes beta).",
        "Freeze each definition for the life of a conversation.",
    ),
    "first_message_rewritten": Description(
        "The opening message was rebuilt",
        "The first message differs from the one that was sent before, often because it carries fresh context.",
        "Freeze the opening message, and append what changed to the newest user turn.",
    ),
    "rolling_truncation": Description(
        "The oldest messages were removed",
        "A sliding window dropped the start of the history, which every later turn depends on.",
        _COMPACT,
        _RESTART,
    ),
    "tail_kept": Description(
        "Messages were cut from the middle",
        "The opening and the latest turns were kept, and messages between them were removed.",
        _COMPACT + " Server-side context editing can also clear old tool calls.",
        _RESTART,
    ),
    "compaction_summary": Description(
        "Messages were replaced by a summary",
        "The client summarised older messages and kept the later turns, which depend on the originals. A summary "
        "written in the background also invalidates the turns produced before it is swapped in.",
        _COMPACT,
        _RESTART,
    ),
    "tool_results_rewritten": Description(
        "An old tool result was changed",
        "A tool result that the model had already seen was trimmed, cleared or rewritten.",
        "Bound a result before it is first sent, and leave it alone afterwards. Clear old results with server-side "
        "context editing.",
    ),
    "tool_use_rewritten": Description(
        "An old tool call was changed",
        "A tool call's input isn't what the model wrote, often because the application normalised it in place.",
        "Replay the call as it was received, and normalise a copy.",
    ),
    "tool_call_removed": Description(
        "A tool call was removed from an earlier turn",
        "A call, with any result, left a turn that otherwise stayed. Repairs of unanswered calls do this.",
        "Keep the call, and answer it with an error result.",
    ),
    "prompt_swapped": Description(
        "The history was replayed under another call's prompt",
        "A summariser or a hand-off sent the history as it stood, with its own system prompt and tools.",
        "Strip the thinking from the history that the other call gets, and from what it returns. That call goes "
        "without the earlier reasoning, and later turns go without its own.",
    ),
    "block_removed": Description(
        "Something sent with one turn was gone from the next",
        "A block or a user message was sent once and then left out. It is typically a reminder or retrieved context "
        "that is added to the newest turn each time.",
        "Leave it in the history where it was first sent. A reminder of your own can be a system message with "
        'clear_at: "next_user_message" (beta mid-conversation-system-clear-at-2026-08-21), after any tool results, '
        "which the model reads only once. Retrieved text must stay in a user turn.",
        "Leave it in the history where it was first sent, and send it again only when it has changed.",
    ),
    "block_inserted": Description(
        "Something was inserted into the past",
        "A block or a message was added in front of turns that had been produced without it.",
        "Append new material at the end of the conversation, after any tool results.",
    ),
    "system_message_edited": Description(
        "A system message was changed or moved",
        'A role: "system" message inside the conversation changed, vanished, or was moved into the system prompt.',
        "Store each system message with the history and replay it where it stood. To change it, append another, "
        "never between a tool_use and its result.",
    ),
    "media_stripped": Description(
        "An image or document was removed or changed",
        "An image or a document that the model had already seen was dropped, scaled or replaced.",
        "Scale media once, before it is first sent, and leave it in place. To keep requests small, upload it and refer "
        "to its file_id.",
    ),
    "message_rewritten": Description(
        "An earlier message was changed",
        "The content of an earlier message isn't what was sent before.",
        "Replay each message as it was sent. Redact or reformat it before the first send, not afterwards.",
    ),
    "reserialized": Description(
        "The history went through a lossy round trip",
        "Blocks in several messages differ slightly, as when a history is saved in another format and rebuilt.",
        "Store the JSON that went over the wire, and replay that.",
    ),
    "predecessor_missing": Description(
        "A thinking block left the chain",
        "Each thinking block must follow the one that it followed when it was produced. One in the middle is missing "
        "or has moved. Serializers that skip blocks with empty text do this.",
        "Send back every thinking block, in order, empty ones too.",
    ),
    "changed_downstream": Description(
        "The prefix changed after it was observed",
        "The API reports a mismatch, but the prefix that prefixwatch saw matches the block's record.",
        "Check the suspects: serve fixed bytes behind each URL or use a file_id, and replay the mcp_tool_listing block "
        "to pin an MCP server's tools. To see what a gateway really sends, point it at `prefixwatch proxy`.",
    ),
    "unobserved": Description(
        "The block was produced out of sight",
        "The API reports a mismatch for a block that prefixwatch has no record of, so the edit can't be named, and "
        "it may be a repeat. Many of these mean that replicas don't share a store.",
        "Attach prefixwatch where the block was produced, and give all replicas the same PREFIXWATCH_STORE and "
        "PREFIXWATCH_KEY.",
    ),
    "thinking_stripped": Description(
        "The client didn't send thinking back",
        "Turns were replayed without their thinking, so the model lost that reasoning. The API doesn't report this.",
        "Send back each assistant turn as it was received. Fix any edit of the history first, since stripping hides it "
        "from the prefix check. If you strip on purpose, for a hand-off or after a cut, this is what it costs.",
    ),
    "empty_blocks_skipped": Description(
        "Thinking blocks with empty text were left out",
        "Each block that was left out had empty text, which points to a serializer that skips them. Their signatures "
        "hold the reasoning.",
        "Send back every thinking block, empty ones too.",
    ),
    "model_binding_mismatch": Description(
        "The conversation moved to a model that can't read its thinking",
        "The API dropped the thinking, since the requested model may not read that of the model that produced it.",
        "Choose the model once per conversation, in routers and fallbacks too.",
    ),
    "organization_binding_mismatch": Description(
        "The conversation moved to another account",
        "The API dropped the thinking, since it was produced under another Anthropic organization, AWS account or "
        "Google Cloud project.",
        "Keep each conversation on one account: choose the key or cloud by conversation, and not by request.",
    ),
    "end_user_binding_mismatch": Description(
        "The conversation moved to another end user",
        "The API dropped the thinking, since it was produced for another end user.",
        "Make every request of a conversation for the same end user. A conversation that is shared with another user "
        "goes without its earlier reasoning.",
    ),
    "thinking_modified": Description(
        "A thinking block came back changed",
        "The latest assistant turn's thinking lost its text or a block, or was reordered or merged. The API rejects "
        "every request that carries it so.",
        "Store each assistant turn whole, and send it back as it was received." + _UNBLOCK,
    ),
    "signature_corrupted": Description(
        "A thinking block's signature came back damaged",
        "The signature is empty, missing, cut or another provider's. The API rejects every request that carries it.",
        "Store the whole signature: in a stream, take the turn from the SDK's final message. Leave out reasoning that "
        "another provider produced." + _UNBLOCK,
    ),
}
_UNKNOWN_CAUSE = Description(
    "Thinking was lost for a reason that this version doesn't know",
    "The API, or a newer prefixwatch that shares the store, gave this reason.",
    "Upgrade prefixwatch.",
)


def describe(cause: Cause) -> Description:
    return CAUSES.get(cause, _UNKNOWN_CAUSE)
