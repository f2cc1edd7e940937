import psycopg
import pytest
from playwright.sync_api import expect

from support.browser import app, opened
from support.history import History
from support.watch import report_of

pytestmark = pytest.mark.integration


def test_an_empty_store_is_named_and_its_first_traffic_appears_by_itself(page, tmp_path):
    history = History(tmp_path / "store.db")
    with app("dashboard", "--store", history.store) as site:
        main = opened(page, f"{site}/?refresh=5s", "No traffic yet")
        expect(main).to_contain_text(f"This app reads {history.store},")
        history.chat().turns(2).turns(system="Be kind.")
        history.save()
        expect(main).to_contain_text("1 of 2 requests")


def test_a_read_only_role_is_shown_the_command_that_ignores(page, postgres):
    history = History(postgres)
    history.chat().turns().turns(system="Be kind.")
    history.save()
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE ROLE page_reader LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO page_reader")
    (finding,) = report_of(postgres).findings
    with app("dashboard", "--store", postgres.replace("admin@", "page_reader@")) as site:
        opened(page, f"{site}/finding?id={finding.id}", finding.title).get_by_role("button", name="Ignore").click()
        expect(page.get_by_test_id("stPopoverBody")).to_contain_text(f"prefixwatch ignore {finding.id} --reason")
        expect(page.get_by_role("textbox", name="Reason")).to_have_count(0)
