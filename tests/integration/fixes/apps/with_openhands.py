import asyncio
import os

from openhands.sdk import LLM, Agent, Conversation
from openhands.sdk.context.condenser import LLMSummarizingCondenser
from runner import MODEL, QUESTIONS, serve


def llm(usage_id):
    return LLM(model=f"anthropic/{MODEL}", api_key="x", base_url=os.environ["ANTHROPIC_BASE_URL"], usage_id=usage_id)


def talk(fix, run):
    if fix:
        agent = fix(Agent=Agent, llm=llm("agent"), condenser_llm=llm("condenser"), tools=[], max_size=10)["agent"]
    else:
        agent = Agent(llm=llm("agent"), tools=[], condenser=LLMSummarizingCondenser(llm=llm("condenser"), max_size=10))
    conversation = Conversation(agent=agent, workspace=".", visualizer=None)
    for question in QUESTIONS * 2:
        conversation.send_message(question)
        run(conversation)
    conversation.close()


def condenser(fix):
    talk(fix, lambda conversation: conversation.run())


def async_condenser(fix):
    talk(fix, lambda conversation: asyncio.run(conversation.arun()))


serve(globals())
