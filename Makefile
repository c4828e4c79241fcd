PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint prove mutants bench

demo: $(READY)
	$(BIN)/python examples/simulated_field.py build/demo
	$(BIN)/pyverify stack build/demo/field.fits --at build/demo/galaxies.csv --by kind --report build/demo/stack.html

# The properties run alone: the examples that a seed gives depend on which modules are loaded.
test: lint prove
	$(BIN)/pytest -n 2 tests
	$(BIN)/pytest --hypothesis-profile=ci properties

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

prove: $(READY)
	$(BIN)/pyverify prove

mutants: $(READY)
	$(BIN)/python -m properties.mutants

bench: $(READY)
	$(BIN)/python -m benchmarks

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt -e .
	touch $@
