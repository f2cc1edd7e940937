"""`prefixwatch run` puts this folder on PYTHONPATH, so every Python process below it loads this file at start-up.

It may be loaded by any Python, so it keeps to old syntax.
"""

import importlib.machinery
import importlib.util
import os.path
import sys


def _start() -> None:
    try:
        from prefixwatch.taps.autoload import instrument_when_needed
    except Exception:
        sys.stderr.write("prefixwatch: NOT observing this process: install prefixwatch for " + sys.executable + "\n")
    else:
        instrument_when_needed()


def _run_the_one_we_hide() -> None:
    here = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
    folders = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100
    later = folders[folders.index(here) + 1 :] if here in folders else folders
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [folder for folder in later if folder != here])
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


_start()
_run_the_one_we_hide()
