"""Coverage-guided fuzzing with atheris, outside CI: `make fuzz`. Turn each find into a test."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["prefixwatch"]):
    from support.fuzz_seeds import SEEDS
    from support.fuzz_targets import TARGETS

name, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(SEEDS[name]):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, f"-artifact_prefix={name}-crash-", "-timeout=10", *options], TARGETS[name])
    atheris.Fuzz()
