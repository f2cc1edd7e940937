import asyncio
import importlib
import sys

import anyio
import pytest

from prefixwatch.taps.callsite import call_site

LIBRARY = """
import asyncio
import anyio
from prefixwatch.taps.callsite import call_site

def call(function=call_site):
    return function()

async def request():
    await asyncio.sleep(0)
    return call_site()

async def in_task():
    return await asyncio.create_task(request())

async def in_gather():
    return (await asyncio.gather(in_task(), asyncio.sleep(0)))[0]

async def in_wait():
    (task,), _ = await asyncio.wait([asyncio.create_task(in_task())])
    return task.result()

async def in_wait_for():
    return await asyncio.wait_for(asyncio.shield(in_task()), 60)

async def in_task_group():
    async with asyncio.TaskGroup() as group:
        task = group.create_task(in_task())
    return task.result()

async def in_anyio():
    results = []
    async def keep():
        results.append(await in_task())
    async with anyio.create_task_group() as group:
        group.start_soon(keep)
    return results[0]

async def stream():
    yield await in_gather()

def run_sync():
    return asyncio.run(in_gather())
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(name, folder="site-packages", distribution="", from_a_folder=False):
        root = tmp_path / folder
        (root / name).mkdir(parents=True)
        (root / name / "__init__.py").write_text(LIBRARY)
        (info := root / f"{distribution or name}-1.2.3.dist-info").mkdir()
        if from_a_folder:
            (info / "direct_url.json").write_text("{}")
        monkeypatch.syspath_prepend(root)
        importlib.import_module(name)
        return sys.modules.pop(name)

    return install


def functions(site):
    """Without pytest-xdist's own start-up script, which looks like an application."""
    return [frame.rpartition(" in ")[2].rpartition(".")[2] for frame in site.frames if not frame.startswith("<string>")]


def test_the_callers_of_a_helper_are_kept():
    def helper():
        return call_site(), sys._getframe().f_lineno

    def summarise():
        return helper()

    def handle():
        return summarise()

    site, line = handle()
    assert functions(site) == ["helper", "summarise", "handle"]
    assert site.innermost.partition(" in ")[0].endswith(f"test_callsite.py:{line}")
    assert site.framework == ""


def test_an_unknown_library_is_passed_over(install):
    assert functions(install("some_library").call()) == ["test_an_unknown_library_is_passed_over"]


def test_the_library_that_the_application_calls_is_named(install):
    litellm, unknown, retry = install("litellm"), install("some_library"), install("tenacity")
    assert unknown.call(litellm.call).framework == "some_library/1.2.3"
    assert litellm.call(unknown.call).framework == retry.call(litellm.call).framework == "litellm/1.2.3"


def test_a_library_that_the_sdk_calls_isnt_named(install, monkeypatch):
    monkeypatch.delitem(sys.modules, "anthropic", raising=False)
    assert install("anthropic").call(install("some_middleware").call).framework == ""


def test_a_framework_is_named_in_place_of_the_one_that_it_extends(install):
    core, provider = install("langchain_core"), install("langchain_anthropic")
    assert core.call(provider.call).framework == "langchain-anthropic/1.2.3"


def test_an_application_installed_from_its_folder_is_no_library(install):
    assert install("billing", from_a_folder=True).call().innermost == "billing/__init__.py:7 in call"


def test_an_installed_package_is_shown_when_no_other_code_is_there(install):
    site = asyncio.run(alone(install("billing").request()))
    assert (site.framework, functions(site)) == ("billing/1.2.3", ["request"])


async def alone(coroutine):
    """Runs it in a task that nothing waits for."""
    task = asyncio.create_task(coroutine)
    while not task.done():
        await asyncio.sleep(0)
    return task.result()


@pytest.mark.parametrize("folder", ["site-packages", "lambda-bundle"])
def test_the_outer_framework_is_named_with_its_version(install, folder):
    litellm, crewai = install("litellm", folder), install("crewai", folder)
    assert litellm.call().framework == "litellm/1.2.3"
    assert crewai.call(litellm.call).framework == "crewai/1.2.3"


def test_a_framework_that_only_runs_the_applications_code_isnt_named(install):
    assert install("crewai").call(lambda: call_site()).framework == ""


def test_a_package_called_agents_can_be_the_applications(install):
    own, sdk = install("agents", "src").call(), install("agents", distribution="openai_agents").call()
    assert (own.framework, functions(own)[0]) == ("", "call")
    assert sdk.framework == "openai-agents/1.2.3"


def test_an_installed_application_called_agents_is_no_framework(install):
    site = install("agents", from_a_folder=True).call()
    assert (site.framework, functions(site)[0]) == ("", "call")


def test_code_that_a_library_generates_is_passed_over():
    assert eval("call_site()", {"__name__": "some_library", "call_site": call_site}).innermost.endswith("passed_over")


@pytest.mark.parametrize("way", ["in_task", "in_gather", "in_wait", "in_wait_for", "in_task_group", "in_anyio"])
def test_the_line_that_awaits_a_frameworks_task_is_found(install, way):
    framework = install("pydantic_ai", distribution="pydantic_ai_slim")

    async def first():
        return await getattr(framework, way)()

    async def second():
        return await getattr(framework, way)()

    async def main():
        return await asyncio.gather(first(), second())

    one, two = anyio.run(main)
    assert (functions(one), functions(two)) == (["first", "main"], ["second", "main"])
    assert one.framework == "pydantic-ai/1.2.3"


def test_async_generators_are_followed(install):
    framework = install("strands")

    async def relay():
        async for site in framework.stream():
            yield site

    async def main():
        async for site in relay():
            found = site
        return found

    assert functions(asyncio.run(main())) == ["relay", "main"]


def test_a_loop_that_a_framework_runs_leads_to_its_caller(install):
    assert functions(install("strands").run_sync()) == ["test_a_loop_that_a_framework_runs_leads_to_its_caller"]


def test_a_task_that_nothing_waits_for_isnt_put_down_to_asyncio_run(install):
    assert asyncio.run(alone(install("strands").in_task())).frames == ()
