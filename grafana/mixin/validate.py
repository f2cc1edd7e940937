"""Checks the dashboard against Grafana's JSON schemas: `python -m mixin.validate FOLDER`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jsonschema import Draft7Validator

from mixin.files import FOLDER


def faults(schemas: Path, name: str, definition: str, value: Any) -> Iterator[str]:
    definitions = json.loads((schemas / f"{name}.jsonschema.json").read_text())["definitions"]
    if name == "dashboard":
        # These two take any value, such as a field's name or a width. The JSON schema wrongly has "any" as "object".
        definitions["MatcherConfig"]["properties"]["options"] = {}
        definitions["DynamicConfigValue"]["properties"]["value"] = {}
    validator = Draft7Validator({"$ref": f"#/definitions/{definition}", "definitions": definitions})
    return (
        f"{name}.{definition} at {error.json_path}: {error.message[:300]}" for error in validator.iter_errors(value)
    )


def main(schemas: Path) -> int:
    board = json.loads((FOLDER / "dashboards" / "prefixwatch.json").read_text())
    found = list(faults(schemas, "dashboard", "Dashboard", board))
    panels = [panel for top in board["panels"] for panel in top.get("panels", [top])]
    for panel in panels:
        found += faults(schemas, panel["type"], "Options", panel["options"])
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            found += faults(schemas, panel["type"], "FieldConfig", custom)
        for target in panel["targets"]:
            found += faults(schemas, "prometheus", "Dataquery", target)
    print(*found, f"{len(panels)} panels checked, {len(found)} faults", sep="\n")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
