from types import ModuleType

import pytest

from prefixwatch.taps.table import TAPS
from prefixwatch.testing import serve
from prefixwatch.wire.rejections import BETA
from support.clouds import ACCESS_KEY, REGION, SECRET_KEY, Cloud
from support.programs import cli, script
from support.watch import MODEL, report_of


@pytest.mark.parametrize("tap", TAPS, ids=lambda tap: tap.module)
def test_a_half_imported_library_is_left_alone(tap):
    module = ModuleType(tap.module)
    tap.install(module)
    tap.uninstall(module)
    assert not tap.is_supported(module)


@pytest.mark.integration
def test_the_sdk_gets_its_own_tap_under_run_though_its_import_of_httpx2_starts_us(api, tmp_path):
    """Only the SDK's own tap can add the beta before a request is signed."""
    betas = []
    api.on_exchange = lambda url, headers, body, response: betas.append(headers["anthropic-beta"])
    with serve(Cloud(api).handle) as url:
        program = script(f"""
            import anthropic
            client = anthropic.AnthropicBedrock(
                base_url="{url}", aws_access_key="{ACCESS_KEY}", aws_secret_key="{SECRET_KEY}", aws_region="{REGION}"
            )
            client.messages.create(model="anthropic.{MODEL}", max_tokens=9, messages=[dict(role="user", content="Hi.")])
        """)
        cli("run", "--", *program, env={"PREFIXWATCH_STORE": tmp_path / "store.db"}, check=True)
    assert (betas, report_of(tmp_path / "store.db").totals.requests) == ([BETA], 1)
