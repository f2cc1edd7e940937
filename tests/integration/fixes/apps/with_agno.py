from agno.agent import Agent
from agno.compaction.compaction import Compaction
from agno.db.in_memory import InMemoryDb
from agno.models.anthropic import Claude
from agno.models.aws.claude import Claude as BedrockClaude
from agno.models.vertexai.claude import Claude as VertexClaude
from runner import MODEL, QUESTIONS, now, search, serve


def agent_with(**options):
    return Agent(model=Claude(id=MODEL), db=InMemoryDb(), tools=[search], add_history_to_context=True, **options)


def run(fix, **broken):
    names = {"Agent": Agent, "Claude": Claude, "model": Claude(id=MODEL), "model_id": MODEL}
    agent = fix(**names, db=InMemoryDb(), tools=[search])["agent"] if fix else agent_with(**broken)
    for question in QUESTIONS:
        agent.run(question, session_id="one")


def default_history(fix):
    run(fix)


def own_compaction(fix):
    # The default counter would download tiktoken's tables.
    run(fix, compaction=Compaction(compact_at_tokens=12, uncompacted_runs=1, token_counter=lambda each, _: len(each)))


def compressed_results(fix):
    run(fix, num_history_runs=99, compress_tool_results=True)


def few_tool_calls(fix):
    run(fix, num_history_runs=99, max_tool_calls_from_history=1)


def clock_in_the_prompt(fix):
    agent = agent_with(num_history_runs=99, add_datetime_to_context=True)
    for question in QUESTIONS:
        if fix:
            fix(agent=agent, now=now, question=question, session_id="one")
        else:
            agent.run(question, session_id="one")


def on_the_clouds(fix):
    for cloud in (BedrockClaude, VertexClaude):
        model = fix(Agent=Agent, Claude=cloud, model_id=MODEL, db=InMemoryDb(), tools=[])["model"]
        assert {"betas", "context_management"} <= model.get_request_params().keys()


def cached(fix):
    agent = fix(agent=agent_with(num_history_runs=99))["agent"]
    for question in QUESTIONS:
        agent.run(question, session_id="one")


serve(globals())
