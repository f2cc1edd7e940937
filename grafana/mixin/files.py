"""The generated files."""

from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from mixin import dashboard, rules

FOLDER = Path(__file__).parent.parent


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def generated() -> dict[str, str]:
    groups = {"groups": [rules.recording_rules(), rules.alerts()]}
    return {
        "dashboards/prefixwatch.json": JSONEncoder(sort_keys=True, indent=2).encode(dashboard.build()) + "\n",
        "rules/prefixwatch.yaml": "# Generated from grafana/mixin.\n"
        + yaml.dump(groups, Dumper=_Dumper, sort_keys=False, width=10_000),
    }
