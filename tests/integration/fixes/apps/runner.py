"""Runs one application for each line of standard input, so that a framework is imported once."""

import json
import sys
import traceback
from itertools import count

MODEL = "claude-fable-5-1"
QUESTIONS = [f"Question {number}?" for number in range(6)]
_minutes = count(10)


def now():
    return f"2027-01-02 09:{next(_minutes) % 60:02}"


def search() -> str:
    """Search the archive."""
    return "A long result. " * 1500


def calendar() -> str:
    """Read the calendar."""
    return "Nothing today."


def serve(applications):
    """An application takes `fix`: None, or a function that executes the printed code and returns its variables."""
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        name, code = json.loads(line)

        def fix(code=code, **names):
            exec(code, names)
            return names

        try:
            applications[name](fix if code else None)
            error = ""
        except Exception:
            error = traceback.format_exc()
        print(json.dumps(error), file=answers, flush=True)
