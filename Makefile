PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lowest lint integration grafana bench soak fuzz constraints

demo: .venv/.demo
	$(BIN)/prefixwatch demo

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lowest: .venv/.dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .envs/lowest
	$(BIN)/uv pip install -q --python .envs/lowest --resolution lowest-direct -r pyproject.toml --extra test -e .
	.envs/lowest/bin/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

integration: .venv/.dev
	$(BIN)/pytest -m integration -s

grafana: .venv/.dev
	cd grafana && ../$(BIN)/python -m mixin

bench: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ONLY)

soak: .venv/.dev
	$(BIN)/python -m benchmarks.soak $(OPTIONS)

fuzz: .venv/.dev
	$(BIN)/pip install -q atheris
	for target in stream error request capture; do $(BIN)/python tests/fuzz.py $$target -max_total_time=120 || exit; done

constraints: .venv/.dev
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "prefixwatch needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[demo]'
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
