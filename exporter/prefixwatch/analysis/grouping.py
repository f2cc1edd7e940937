"""Groups edits into findings: one for each thing that one person would change in one place."""

import re

from prefixwatch.model.causes import Cause, Kind
from prefixwatch.model.edit import Edit
from prefixwatch.model.occurrence import public_id
from prefixwatch.prefix import keys

_PLACES: dict[Cause, str] = {
    "tool_set_changed": "tools.*",
    "prompt_swapped": "system",
    "tool_results_rewritten": "messages.*.tool_result",
    "tool_use_rewritten": "messages.*.tool_use",
    "tool_call_removed": "messages.*.tool_use",
    "first_message_rewritten": "messages.*.text",
    "tools_reordered": "tools.*",
    "model_changed": "model",
    "account_changed": "account",
    "expired": "cache_control",
}
_BY_ROLE: tuple[Cause, ...] = ("block_removed", "block_inserted", "message_rewritten")


def place_of(edit: Edit) -> str:
    """Says what happens, with names and indexes set aside."""
    if edit.cause == "system_rerendered":
        return "system.*.value" if edit.is_value else "system.*.text" if edit.before and edit.after else "system.*"
    if edit.cause == "tool_schema_changed":
        return "tools.*.value" if edit.is_value else "tools.*.definition"
    if edit.cause == "parameter_changed":
        return edit.path
    if edit.cause == "keys_reordered":
        return "tools.*.input_schema" if edit.path.startswith("tools") else "messages.*.tool_use"
    if edit.cause in _BY_ROLE:
        return "messages.*.assistant" if edit.role == "assistant" else "messages.*.text"
    return _PLACES.get(edit.cause, "messages.*")


def finding_id(integration: str, kind: Kind, edit: Edit, across_releases: bool) -> str:
    """A latent edit is the same finding as its breaks. One client shows both causes of stripping, so they are one."""
    cause = "thinking_stripped" if kind == "stripped" else edit.cause
    return public_id(keys.finding(integration, cause, place_of(edit), across_releases))


def location_of(kind: Kind, edit: Edit) -> str:
    """Where the edit is, in terms that recur from one conversation to the next."""
    if edit.cause == "parameter_changed" and edit.path == "thinking":
        return f"thinking: {re.sub('[0-9]+', 'N', edit.detail)}"  # A budget may differ on every request.
    if edit.cause in ("parameter_changed", "model_changed", "account_changed"):
        return f"{edit.path}: {edit.detail}"
    if edit.cause == "keys_reordered" and edit.tool:
        return f"{edit.tool}'s tool_use"
    if kind == "routing" or kind == "corrupted":
        return edit.detail.partition(" from ")[0] if kind == "corrupted" else edit.detail
    if not edit.path.startswith("messages"):
        return (
            f"{edit.path}, line {edit.line}" if edit.line else f"{edit.path}, {edit.field}" if edit.field else edit.path
        )
    part = edit.before or edit.after
    if edit.tool and part:
        return f"{edit.tool}'s {part.type}"
    return f"{edit.role} {part.type if part else 'message'}" if edit.role else "messages"
