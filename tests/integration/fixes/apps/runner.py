"""Runs one application for each line of standard input, so that a framework is imported once."""

import json
import os
import sys
import traceback
from itertools import count

import prefixwatch
from prefixwatch.taps import in_process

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
    """An application takes `fix`: None, or a function that executes the printed code and returns its variables.

    Each answer is the error, if any, and the framework and the calling line that prefixwatch found for each request.
    """
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Frameworks log to standard output.
    prefixwatch.instrument(beta_header="off")
    sites, call_site = [], in_process.call_site
    in_process.call_site = lambda skip: sites.append(site := call_site(skip + 1)) or site
    for line in sys.stdin:
        sites.clear()
        name, code = json.loads(line)

        def fix(code=code, **names):
            exec(code, names)
            return names

        try:
            applications[name](fix if code else None)
            error = ""
        except Exception:
            error = traceback.format_exc()
        print(json.dumps([error, [[site.framework, site.innermost] for site in sites]]), file=answers, flush=True)
