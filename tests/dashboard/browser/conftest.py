from urllib.parse import urlsplit

import pytest

from support.browser import app, chromium
from support.story import write_story


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def story(tmp_path_factory):
    return write_story(tmp_path_factory.mktemp("story") / "store.db")


@pytest.fixture(scope="package")
def site(story):
    with app("dashboard", "--store", story.store) as url:
        yield url


@pytest.fixture(scope="package")
def shared_context(browser):
    """One cache for all tests, and a time zone that would show any local time."""
    return browser.new_context(viewport={"width": 1360, "height": 900}, timezone_id="Asia/Kolkata")


@pytest.fixture
def page(shared_context):
    """Also checks that the app asks nothing of another host, and runs nothing that it was given."""
    page = shared_context.new_page()
    hosts, faults = set(), []
    page.on("request", lambda request: request.url.startswith("http") and hosts.add(urlsplit(request.url).hostname))
    page.on("dialog", faults.append)
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert (hosts, faults) == ({"127.0.0.1"}, [])
