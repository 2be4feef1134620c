PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
SEED ?= 1

.PHONY: demo test lint bench soak fuzz

demo: .venv/installed
	$(BIN)/python examples/demo.py $(MODEL)

test: lint
	tests/install-services.sh
	$(BIN)/pytest -n 2

# mypy and import-linter see the package as it is installed, with worker/ and migrations/ inside it.
lint: .venv/installed-dev
	$(BIN)/ruff check && $(BIN)/ruff format --check
	rm -rf build/lint/pgmstore && mkdir -p build/lint
	cp -Rp pgmstore pyproject.toml build/lint && cp -Rp worker migrations build/lint/pgmstore
	cd build/lint && $(BIN)/mypy pgmstore && $(BIN)/lint-imports --no-cache

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks --seed $(SEED) $(ROWS)

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak --seed $(SEED)

fuzz: .venv/installed-dev
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --editable . && touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --editable '.[dev]' && touch .venv/installed $@
