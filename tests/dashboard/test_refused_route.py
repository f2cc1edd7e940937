"""What the app and `report` say of a route that fails every call."""

from support.captures import lines, saved
from support.programs import cli
from support.traffic import Traffic


def test_a_route_that_refuses_block_binding_is_named_with_its_fix(run, tmp_path):
    traffic, error = Traffic(), {"message": "thinking.adaptive.block_binding: Extra inputs are not permitted"}
    capture, store = (
        saved(tmp_path, lines(traffic.exchange(traffic.body, 400, {"error": error}).captured)),
        tmp_path / "s.db",
    )
    cli("import", "--store", store, capture)
    for text in (run(store), " ".join(cli("report", "--store", store).stdout.split())):
        assert "let anthropic-beta through your gateway" in text
