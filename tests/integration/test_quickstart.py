"""Follows docs/quickstart.md block by block, with the real agno."""

import re
import subprocess
from pathlib import Path

import pytest

from support.environments import environment_with, isolated
from support.programs import ROOT, running

pytestmark = pytest.mark.integration

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "quickstart.md").read_text(), re.DOTALL)


def test_the_walk_from_a_finding_to_a_gate_that_passes(tmp_path):
    pins = Path(__file__).with_name("requirements") / "frameworks.txt"
    programs = environment_with("quickstart", "-c", pins, "-e", ROOT, "agno", "anthropic", "pytest")

    def run(line):
        result = subprocess.run(
            line, shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == int(line.partition("# exit ")[2] or 0), line + result.stdout + result.stderr
        return result.stdout + result.stderr

    with running([programs / "prefixwatch", "mock", "--port=0"], stdout=subprocess.PIPE) as mock:
        url = mock.stdout.readline().split("=")[1].split()[0]
        variables, output = isolated(tmp_path, url) | {"PATH": f"{programs}:/usr/bin:/bin"}, ""
        for language, text in BLOCKS:
            lines = text.replace("http://127.0.0.1:8788", url).splitlines()
            if language == "python":
                (tmp_path / lines[0].removeprefix("# ")).write_text(text)
            elif language == "diff":
                before, after = ("\n".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
                (tmp_path / "agent.py").write_text((tmp_path / "agent.py").read_text().replace(before, after))
            elif language == "text":
                assert [line for line in lines if " ".join(line.split()) not in " ".join(output.split())] == [], output
            elif text.startswith("export "):
                variables |= dict(re.findall(r"(\w+)=(\S+)", "\n".join(lines)))
            else:
                output = "".join(map(run, lines))
    assert "The gate passes" in output
    pasted = (tmp_path / "test_agent.py").read_text().partition("\n\n\n")[2]
    assert pasted in run("prefixwatch report --markdown")
    assert "gone since 2" in run("prefixwatch report")
