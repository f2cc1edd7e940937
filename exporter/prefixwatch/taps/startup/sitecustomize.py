# ruff: noqa: PTH100, PTH120
"""`prefixwatch run` puts this folder on PYTHONPATH, so every Python process below it loads this file at start-up.

It must work on any Python, 2.7 included, and print nothing.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _folder]

try:
    from prefixwatch.taps.autoload import instrument_when_needed

    instrument_when_needed()
except Exception:  # This Python may lack prefixwatch, or be too old for it.
    pass

# Load the sitecustomize that this one hides. If there is none, Python ignores the ImportError, as it would have.
_this_module = sys.modules.pop("sitecustomize")  # Python 2 clears the globals of a module that nothing refers to.
__import__("sitecustomize")
