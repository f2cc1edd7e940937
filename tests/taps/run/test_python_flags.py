import subprocess
import sys

import pytest

from prefixwatch.taps.run.python_flags import skipping_flag
from support.programs import environment


@pytest.mark.parametrize(
    "arguments",
    [
        "-u -I app.py",
        "-uE app.py",
        "-BS app.py",
        "-W ignore -I app.py",
        "-X utf8 -sE app.py",
        "--check-hash-based-pycs never -I app.py",
        "-Ic pass",
        "-s -P app.py",
        "app.py -I",
        "-Wignore::ImportWarning app.py",
        "-W -I app.py",
        "-c pass -I",
        "-um app -S",
        "- -I",
        "-- app.py -E",
    ],
)
def test_the_guard_agrees_with_python(arguments, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hooked')")
    (tmp_path / "app.py").touch()
    words = [sys.executable, *arguments.split()]
    output = subprocess.check_output(words, cwd=tmp_path, env=environment(PYTHONPATH=tmp_path), input=b"")
    assert bool(skipping_flag(sys.executable, words)) == (b"hooked" not in output)


@pytest.mark.parametrize(
    ("line", "flag"),
    [("#!/usr/bin/python3.12 -sE", "-E"), ("#!/usr/bin/env -S python -I", "-I"), ("#!/usr/bin/env -S python", "")],
)
def test_a_scripts_first_line_counts(line, flag, tmp_path):
    (tmp_path / "tool").write_text(f"{line}\n")
    assert skipping_flag(str(tmp_path / "tool"), ["tool", "-S"]) == flag
