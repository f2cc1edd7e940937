"""The application's line and the framework, under real frameworks."""

import json
import subprocess
from pathlib import Path

import pytest

from prefixwatch.testing import serve
from support.environments import environment_with, isolated
from support.programs import ROOT

pytestmark = pytest.mark.integration

FRAMEWORKS = {
    "langgraph": "langchain-anthropic/1.9.3",
    "pydantic": "pydantic-ai/2.85.0",
    "strands": "strands-agents/1.72.0",
    "llama": "llama-index/0.14.26",
}


def test_each_way_to_call_leads_to_the_applications_function(api, tmp_path):
    requirements = Path(__file__).parent.with_name("requirements") / "frameworks.txt"
    programs = environment_with("frameworks", "-r", requirements, "-e", ROOT)
    command = [programs / "prefixwatch", "run", "--", programs / "python", "call_sites.py"]
    with serve(api.handle) as url:
        variables = isolated(tmp_path, url)
        apps = Path(__file__).with_name("apps")
        result = subprocess.run(command, cwd=apps, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]
    assert "internal error" not in result.stderr

    results = json.loads(result.stdout.splitlines()[-1])
    found = {
        name: {(framework, frames[0].rpartition(" in ")[2] if frames else "") for framework, *frames in calls}
        for name, calls in results.items()
    }
    assert found == {name: {(FRAMEWORKS[name.partition("_")[0]], name)} for name in results}
    assert len(results) == 13
    frames = [frame for calls in results.values() for _, *frames in calls for frame in frames]
    assert all(frame.startswith("call_sites.py:") for frame in frames)
