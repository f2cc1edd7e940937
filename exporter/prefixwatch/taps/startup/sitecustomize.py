# ruff: noqa: PTH100, PTH120
"""`prefixwatch run` puts this folder on PYTHONPATH, so every Python process below it loads this file at start-up.

It must work on any Python, 2.7 included, and print nothing.
"""

import os
import sys


def _start():
    # type: () -> None
    try:
        from prefixwatch.taps.run.child import start

        start()
    except Exception:
        _note_not_installed()


def _note_not_installed():
    # type: () -> None
    """In the format of `prefixwatch.taps.run.notes`."""
    try:
        with os.fdopen(os.open(os.environ["PREFIXWATCH_RUN_NOTES"], os.O_WRONLY | os.O_APPEND), "w") as notes:
            notes.write(" ".join([str(os.getpid()), "not_installed", sys.executable]) + "\n")
    except Exception:
        pass


_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _folder]
_start()

# Load the sitecustomize that this one hides. If there is none, Python ignores the ImportError, as it would have.
_this_module = sys.modules.pop("sitecustomize")  # Python 2 clears the globals of a module that nothing refers to.
__import__("sitecustomize")
