PYTHON ?= python3
BIN := .venv/bin
# Two for each core, since most tests spend their time waiting for daemons.
WORKERS ?= $(shell expr 2 '*' $$(nproc))

.PHONY: setup run test lint soak demo bench

setup: .venv/ready

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

run: setup
	$(BIN)/crdtd run $(ARGS)

test: setup
	$(BIN)/pytest -n $(WORKERS) --dist worksteal $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: setup
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m soak $(ARGS)

demo: setup
	$(BIN)/python examples/demo.py

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)
