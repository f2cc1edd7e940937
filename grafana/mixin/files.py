"""The generated files."""

from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from mixin import dashboard, rules

FOLDER = Path(__file__).parent.parent


def generated() -> dict[str, str]:
    groups = {"groups": [rules.recording_rules(), rules.alerts()]}
    return {
        "dashboards/prefixwatch.json": JSONEncoder(sort_keys=True, indent=2).encode(dashboard.build()) + "\n",
        "rules/prefixwatch.yaml": "# Generated from grafana/mixin.\n"
        + yaml.safe_dump(groups, sort_keys=False, width=120),
    }
