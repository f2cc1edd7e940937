"""Virtual environments for heavy packages, kept in `.envs` between runs."""

import os
import subprocess
import sys

from support.programs import BIN, ROOT, need

_NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "AGENT_FRAMEWORK_FEATURE_MASK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


def environment_with(name, *requirements, python=sys.executable):
    """Returns its `bin` folder."""
    folder = ROOT / ".envs" / name
    if not folder.exists():
        subprocess.run([BIN / "uv", "venv", "-q", "--python", python, folder], check=True)
    subprocess.run([BIN / "uv", "pip", "install", "-q", "--python", folder, *map(str, requirements)], check=True)
    return folder / "bin"


def python_3_12():
    """This Python if it is recent enough, or else conda-forge's."""
    if sys.version_info >= (3, 12):
        return sys.executable
    folder = ROOT / ".envs" / "python3.12"
    if not folder.exists():
        create = [need("micromamba"), "create", "-q", "-y", "-p", folder, "-c", "conda-forge", "python=3.12"]
        subprocess.run(create, check=True)
    return folder / "bin" / "python"


def isolated(home, url):
    """All the variables that a framework is run with: none of ours, a dummy key, and no telemetry."""
    return _NO_TELEMETRY | {"HOME": str(home), "PATH": os.defpath, "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "x"}
