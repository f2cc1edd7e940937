"""Code for Anthropic's Python SDK. The words are each cause's own."""

from prefixwatch.insights.fixes.recipe import SHORTENING, STRIPPING, Recipe, Recipes

_COMPACT = Recipe(
    code="""
    betas = ["compact-2026-09-04"]  # on every later request too
    # Before you append the next question, and never in the middle of a tool round:
    if history_is_long:
        summary = client.beta.messages.create(
            model=model, max_tokens=16_000, system=system, tools=tools, messages=messages,
            compaction={"type": "summarize"}, betas=betas,
        )
        # A failed summary is a 200 too. Keep the history then, and try again later.
        if summary.stop_reason == "compaction" and summary.content:
            messages = [{"role": "assistant", "content": summary.content}]
    messages.append({"role": "user", "content": question})
    """,
    needs_recent_model=True,
)
_REPLAY = Recipe(
    code="""
    # Every block, as received: thinking with empty text and redacted_thinking too.
    messages.append({"role": "assistant", "content": response.content})
    """
)

RECIPES = Recipes(
    {
        "system_rerendered": Recipe(
            code="""
            # `conversation` is a dict that you store with the history.
            system = conversation.setdefault("system", render_system_prompt())
            messages.append({"role": "user", "content": [
                {"type": "text", "text": f"It is now {now}."},
                {"type": "text", "text": question},
            ]})
            """
        ),
        "tool_set_changed": Recipe(
            code="""
            betas = ["mid-conversation-tool-changes-2026-07-01"]
            tools = [search, {**calendar, "defer_loading": True}]  # the same on every request
            messages.append({"role": "user", "content": question})
            if calendar_came_online:
                messages.append({"role": "system", "content": [
                    {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "calendar"}},
                ]})
            """,
            needs_recent_model=True,
        ),
        "tool_schema_changed": Recipe(
            code="""
            # `conversation` is a dict that you store with the history.
            tools = conversation.setdefault("tools", copy.deepcopy(current_tools))
            """
        ),
        "first_message_rewritten": Recipe(
            code="""
            # messages[0] stays as it was first sent.
            messages.append({"role": "user", "content": [
                {"type": "text", "text": f"Updated context: {context}"},
                {"type": "text", "text": question},
            ]})
            """
        ),
        **dict.fromkeys(SHORTENING, _COMPACT),
        "tool_results_rewritten": Recipe(
            code="""
            # Leave old results in `messages`. The server clears them.
            response = client.beta.messages.create(
                model=model, max_tokens=16_000, system=system, tools=tools, messages=messages,
                context_management={"edits": [{"type": "clear_tool_uses_20250919"}]},
                betas=["context-management-2025-06-27"],
            )
            """
        ),
        "tool_use_rewritten": Recipe(
            code="""
            arguments = normalise(copy.deepcopy(call.input))  # `call` is part of the history
            """
        ),
        "tool_call_removed": Recipe(
            code="""
            results += [
                {"type": "tool_result", "tool_use_id": call.id, "content": "Interrupted.", "is_error": True}
                for call in unanswered_calls
            ]
            messages.append({"role": "user", "content": results})
            """
        ),
        "prompt_swapped": Recipe(
            code="""
            def without_thinking(messages):
                kept = []
                for message in messages:
                    content = message["content"]
                    if not isinstance(content, str):
                        content = [b for b in content if dict(b)["type"] not in ("thinking", "redacted_thinking")]
                    if content:
                        kept.append({**message, "content": content})
                return kept

            response = client.messages.create(
                model=model, max_tokens=16_000, system=other_system, tools=other_tools,
                messages=without_thinking(messages),
            )
            messages += without_thinking([{"role": "assistant", "content": response.content}])
            """
        ),
        "block_removed": Recipe(
            code="""
            betas = ["mid-conversation-system-clear-at-2026-08-21"]
            # Both messages stay in the history for good.
            messages.append({"role": "user", "content": [
                {"type": "text", "text": retrieved_text},
                {"type": "text", "text": question},
            ]})
            messages.append({"role": "system", "content": reminder, "clear_at": "next_user_message"})
            """,
            needs_recent_model=True,
        ),
        "block_inserted": Recipe(
            code="""
            messages.append({"role": "user", "content": [*tool_results, {"type": "text", "text": note}]})
            """
        ),
        "system_message_edited": Recipe(
            code="""
            messages.append({"role": "user", "content": question})
            if mode_changed:
                # Earlier system messages stay where they are.
                messages.append({"role": "system", "content": f"The mode is now {mode}."})
            """
        ),
        "media_stripped": Recipe(
            code="""
            file = client.files.upload(file=("image.png", scaled_image, "image/png"))
            image = {"type": "image", "source": {"type": "file", "file_id": file.id}}
            messages.append({"role": "user", "content": [image, {"type": "text", "text": question}]})
            """
        ),
        "message_rewritten": Recipe(
            code="""
            messages.append({"role": "user", "content": redact(question)})  # once, on the way in
            """
        ),
        "reserialized": Recipe(
            code="""
            messages.append({"role": "assistant", "content": response.to_dict(mode="json")["content"]})
            save(json.dumps(messages))
            """
        ),
        "predecessor_missing": _REPLAY,
        **dict.fromkeys(STRIPPING, _REPLAY),
        "thinking_modified": _REPLAY,
        "signature_corrupted": Recipe(
            code="""
            with client.messages.stream(model=model, max_tokens=16_000, messages=messages) as stream:
                response = stream.get_final_message()
            messages.append({"role": "assistant", "content": response.content})
            """
        ),
        "model_binding_mismatch": Recipe(
            code="""
            # `conversation` is a dict that you store with the history.
            model = conversation.setdefault("model", choose_model())
            """
        ),
        "organization_binding_mismatch": Recipe(
            code="""
            # `conversation` is a dict that you store with the history.
            client = clients[conversation.setdefault("account", choose_account())]
            """
        ),
    }
)
