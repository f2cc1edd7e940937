"""Virtual environments for heavy packages, kept in `.envs` between runs."""

import subprocess
import sys

from support.programs import BIN, ROOT


def environment_with(name, *requirements):
    """Returns its `bin` folder."""
    folder = ROOT / ".envs" / name
    if not folder.exists():
        subprocess.run([BIN / "uv", "venv", "-q", "--python", sys.executable, folder], check=True)
    subprocess.run([BIN / "uv", "pip", "install", "-q", "--python", folder, *map(str, requirements)], check=True)
    return folder / "bin"
