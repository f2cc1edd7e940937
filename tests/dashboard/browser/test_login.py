import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import app, settled
from support.programs import ROOT, free_port, need, running

pytestmark = pytest.mark.integration

SECRETS = """
[auth]
redirect_uri = "{callback}"
cookie_secret = "a secret of at least thirty-two bytes"
client_id = "app"
client_secret = "secret"
server_metadata_url = "http://127.0.0.1:{port}/.well-known/openid-configuration"
client_kwargs = {{ prompt = "login" }}
"""


@pytest.fixture
def guarded_site(story, tmp_path):
    folder, port, app_port = ROOT / ".envs" / "oidc-provider", free_port(), free_port()
    install = ["install", "--silent", "--no-audit", "--no-fund", "--prefix", folder, "oidc-provider@9.16.1"]
    subprocess.run([need("npm"), *install], check=True)
    callback = f"http://127.0.0.1:{app_port}/oauth2callback"
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "secrets.toml").write_text(SECRETS.format(callback=callback, port=port))
    script = shutil.copy(Path(__file__).with_name("provider.mjs"), folder)
    with running([need("node"), script, port, callback], stdout=subprocess.PIPE) as provider:
        assert "listening\n" in provider.stdout
        with app("dashboard", "--store", story.store, port=app_port, cwd=tmp_path) as url:
            yield url


def test_a_login_leads_back_to_the_link_and_a_logout_ends_both_sessions(page, guarded_site):
    link = f"{guarded_site}/findings?integration=checkout"
    page.goto(link)
    settled(page, "prefixwatch")
    assert "checkout" not in page.inner_text("body")

    page.get_by_role("button", name="Log in").click()
    page.locator("[name=login]").fill("on-call")
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()
    expect(settled(page, "Findings")).to_contain_text("checkout")
    expect(page.get_by_test_id("stSidebar")).to_contain_text("on-call@example.com")
    assert page.url == link
    assert {"_streamlit_user", "_session"} <= {cookie["name"] for cookie in page.context.cookies()}

    page.get_by_role("button", name="Log out").click()
    page.get_by_role("button", name="Yes, sign me out").click()
    settled(page, "prefixwatch")
    assert not {"_streamlit_user", "_session"} & {cookie["name"] for cookie in page.context.cookies()}
    page.goto(link)
    expect(settled(page, "prefixwatch").get_by_role("button", name="Log in")).to_be_visible()
    assert "checkout" not in page.inner_text("body")
