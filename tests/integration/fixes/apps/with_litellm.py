import litellm
from runner import MODEL, QUESTIONS, now, search, serve

model = f"anthropic/{MODEL}"
SEARCH, CALENDAR = (
    {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {}}}}
    for name in ("search", "calendar")
)


def complete(messages, tools=(SEARCH,)):
    return litellm.completion(model, messages, tools=list(tools))


def keep(messages, response):
    messages.append(response.choices[0].message.model_dump())


def ask(messages, question):
    messages.append({"role": "user", "content": question})


def talk(step, ask=ask):
    """`step` makes one request, and appends its reply."""
    messages = []
    for question in QUESTIONS:
        ask(messages, question)
        step(messages)
        while calls := messages[-1].get("tool_calls"):
            messages += [{"role": "tool", "tool_call_id": call["id"], "content": search()} for call in calls]
            step(messages)


def given(messages):
    return {"litellm": litellm, "model": model, "messages": messages, "tools": [SEARCH]}


def clock_in_the_prompt(fix):
    def ask_with_the_time(messages, question):
        if fix:
            fix(messages=messages, question=question, now=now, render_system_prompt=lambda: "Be brief.")
        else:
            messages[:1] = [{"role": "system", "content": f"Be brief.\nIt is now {now()}."}]
            ask(messages, question)

    talk(lambda messages: keep(messages, complete(messages)), ask_with_the_time)


def tools_by_phase(fix):
    def step(messages):
        is_late = len(messages) > 8
        if fix:
            names = given(messages) | {"all_tools": [SEARCH, CALENDAR], "run_tool": lambda _: search()}
            fix(**names, is_allowed=lambda _: is_late)
            if messages[-1]["role"] == "tool":
                step(messages)
        else:
            keep(messages, complete(messages, [SEARCH, CALENDAR] if is_late else [SEARCH]))

    talk(step)


def shortened(fix, shorten):
    def step(messages):
        if fix:
            fix(**given(messages))
        else:
            keep(messages, complete(shorten(messages) if len(messages) > 16 else messages))

    talk(step)


def window(fix):
    shortened(fix, lambda messages: messages[8:])


def middle_cut(fix):
    shortened(fix, lambda messages: messages[:4] + messages[8:])


def summarising(fix):
    shortened(fix, lambda messages: [{"role": "user", "content": "So far, two answers."}, *messages[9:]])


def clearing_tool_results(fix):
    def step(messages):
        cleared = [each | {"content": "Cleared."} if each["role"] == "tool" else each for each in messages[:-4]]
        keep(messages, fix(**given(messages))["response"] if fix else complete(cleared + messages[-4:]))

    talk(step)


def rebuilding_replies(fix):
    def step(messages):
        response = complete(messages)
        if fix:
            fix(messages=messages, response=response)
        else:
            messages.append(response.choices[0].message.model_dump(include={"role", "content", "tool_calls"}))

    talk(step)


def cached(fix):
    talk(lambda messages: keep(messages, fix(**given(messages))["response"]))


serve(globals())
