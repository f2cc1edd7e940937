"""Every cause, and what it means. The fixes are in recipes/data."""

from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

Kind = Literal["edit", "latent", "stripped", "routing", "corrupted", "cache"]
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
CacheCause = Literal[
    "tools_reordered",
    "keys_reordered",
    "parameter_changed",
    "model_changed",
    "account_changed",
    "marker_out_of_reach",
    "expired",
    "history_unmarked",
    "unexplained",
]
# mypy checks the names. At run time any is accepted, since the API or a newer version's store may bring another.
if TYPE_CHECKING:
    Cause = EditCause | StrippedCause | RoutingCause | CorruptedCause | CacheCause
else:
    Cause = str

KINDS: tuple[Kind, ...] = get_args(Kind)
CAUSES_BY_KIND: dict[Kind, tuple[Cause, ...]] = {
    "edit": get_args(EditCause),
    "latent": get_args(EditCause),
    "stripped": get_args(StrippedCause),
    "routing": get_args(RoutingCause),
    "corrupted": get_args(CorruptedCause),
    "cache": get_args(CacheCause),
}


class Description(NamedTuple):
    title: str
    explanation: str


CAUSES: dict[Cause, Description] = {
    "system_rerendered": Description(
        "The system prompt changed",
        "The system prompt isn't the one that earlier turns were sent with. A date, a mode or a reloaded file in it is "
        "the usual reason.",
    ),
    "tool_set_changed": Description(
        "A tool was added or removed",
        "The list of tools isn't the one that earlier turns were sent with.",
    ),
    "tool_schema_changed": Description(
        "A tool's definition changed",
        "A tool kept its name, but its description or schema isn't the one that earlier turns were sent with.",
    ),
    "first_message_rewritten": Description(
        "The opening message was rebuilt",
        "The first message differs from the one that was sent before, often because it carries fresh context.",
    ),
    "rolling_truncation": Description(
        "The oldest messages were removed",
        "A sliding window dropped the start of the history, which every later turn depends on.",
    ),
    "tail_kept": Description(
        "Messages were cut from the middle",
        "The opening and the latest turns were kept, and messages between them were removed.",
    ),
    "compaction_summary": Description(
        "Messages were replaced by a summary",
        "The client summarised older messages and kept the later turns, which depend on the originals. A summary "
        "written in the background also invalidates the turns produced before it is swapped in.",
    ),
    "tool_results_rewritten": Description(
        "An old tool result was changed",
        "A tool result that the model had already seen was trimmed, cleared or rewritten.",
    ),
    "tool_use_rewritten": Description(
        "An old tool call was changed",
        "A tool call's input isn't what the model wrote, often because the application normalised it in place.",
    ),
    "tool_call_removed": Description(
        "A tool call was removed from an earlier turn",
        "A call, with any result, left a turn that otherwise stayed. Repairs of unanswered calls do this.",
    ),
    "prompt_swapped": Description(
        "The history was replayed under another call's prompt",
        "A summariser or a hand-off sent the history as it stood, with its own system prompt and tools.",
    ),
    "block_removed": Description(
        "Something sent with one turn was gone from the next",
        "A block or a user message was sent once and then left out. It is typically a reminder or retrieved context "
        "that is added to the newest turn each time.",
    ),
    "block_inserted": Description(
        "Something was inserted into the past",
        "A block or a message was added in front of turns that had been produced without it.",
    ),
    "system_message_edited": Description(
        "A system message was changed or moved",
        'A role: "system" message inside the conversation changed, vanished, or was moved into the system prompt.',
    ),
    "media_stripped": Description(
        "An image or document was removed or changed",
        "An image or a document that the model had already seen was dropped, scaled or replaced.",
    ),
    "message_rewritten": Description(
        "An earlier message was changed",
        "The content of an earlier message isn't what was sent before.",
    ),
    "reserialized": Description(
        "The history went through a lossy round trip",
        "Blocks in several messages differ slightly, as when a history is saved in another format and rebuilt.",
    ),
    "predecessor_missing": Description(
        "A thinking block left the chain",
        "Each thinking block must follow the one that it followed when it was produced. One in the middle is missing "
        "or has moved. Serializers that skip blocks with empty text do this.",
    ),
    "changed_downstream": Description(
        "The prefix changed after it was observed",
        "The API reports a mismatch, but the prefix that prefixwatch saw matches the block's record.",
    ),
    "unobserved": Description(
        "The block was produced out of sight",
        "The API reports a mismatch for a block that prefixwatch has no record of, so the edit can't be named, and "
        "it may be a repeat. Many of these mean that replicas don't share a store.",
    ),
    "thinking_stripped": Description(
        "The client didn't send thinking back",
        "Turns were replayed without their thinking, so the model lost that reasoning. The API doesn't report this.",
    ),
    "empty_blocks_skipped": Description(
        "Thinking blocks with empty text were left out",
        "Only blocks with empty text are missing, and their signatures hold the reasoning. A serializer may skip "
        "those. If no block had text, the client may instead be leaving out all thinking.",
    ),
    "model_binding_mismatch": Description(
        "The conversation moved to a model that can't read its thinking",
        "The API dropped the thinking, since the requested model may not read that of the model that produced it.",
    ),
    "organization_binding_mismatch": Description(
        "The conversation moved to another account",
        "The API dropped the thinking, since it was produced under another Anthropic organization, AWS account or "
        "Google Cloud project.",
    ),
    "end_user_binding_mismatch": Description(
        "The conversation moved to another end user",
        "The API dropped the thinking, since it was produced for another end user.",
    ),
    "thinking_modified": Description(
        "A thinking block came back changed",
        "The latest assistant turn's thinking lost its text or a block, or was reordered or merged. The API rejects "
        "every request that carries it so.",
    ),
    "signature_corrupted": Description(
        "A thinking block's signature came back damaged",
        "The signature is empty, missing, cut or another provider's. The API rejects every request that carries it.",
    ),
    "tools_reordered": Description(
        "The tools came in another order",
        "The prefix check ignores their order, but the prompt cache doesn't. Tools come first, so all of it missed.",
    ),
    "keys_reordered": Description(
        "JSON came with its keys in another order",
        "A tool's schema or an earlier call's input is the same JSON, written in another order. The prompt cache "
        "missed from there on.",
    ),
    "parameter_changed": Description(
        "A parameter changed in mid-conversation",
        "The prompt cache depends on effort, thinking, tool_choice, speed and some betas.",
    ),
    "model_changed": Description(
        "The conversation started cold on another model",
        "Each model has a prompt cache of its own.",
    ),
    "account_changed": Description(
        "The conversation started cold on another account",
        "Accounts don't share a prompt cache.",
    ),
    "marker_out_of_reach": Description(
        "A turn added more than a cache marker looks back over",
        "A marker looks back 20 positions for an entry, and the last one was further behind.",
    ),
    "expired": Description(
        "The cache expired between turns",
        "An entry lives 5 minutes from the start of the last request that used it. The next came within the hour.",
    ),
    "history_unmarked": Description(
        "The history isn't cached",
        "Only what stands before a cache marker is cached, so each request pays for the history in full again.",
    ),
    "unexplained": Description(
        "The cache missed, though nothing changed",
        "The prefix, parameters, model and account held, the entry was fresh, and the cache still missed, repeatedly "
        "and by a large part. The usual cause is a gateway with several back ends, or keys of several workspaces.",
    ),
}
_UNKNOWN_CAUSE = Description(
    "Thinking was lost for a reason that this version doesn't know",
    "The API, or a newer prefixwatch that shares the store, gave this reason.",
)


def describe(cause: Cause) -> Description:
    return CAUSES.get(cause, _UNKNOWN_CAUSE)
