PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready
# pip compiles no bytecode below, so each module that is used must be free to keep its own.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test answers properties thorough lint prove mutants bench

demo: $(READY)
	$(BIN)/python examples/simulated_field.py build/demo
	$(BIN)/pyverify stack build/demo/field.fits --at build/demo/galaxies.csv --by kind --report build/demo/stack.html

test: $(READY)
	$(MAKE) -j 2 prove lint
	$(MAKE) -j 2 answers properties

answers: $(READY)
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" tests

# They run in a process of their own: a seed's examples depend on which modules are loaded.
properties: $(READY)
	$(BIN)/pytest --hypothesis-profile=ci properties

thorough: prove
	$(BIN)/pytest -n 2 -m slow tests
	$(BIN)/pytest --hypothesis-profile=thorough properties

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

$(READY): pyproject.toml requirements-dev.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --no-compile -r requirements-dev.txt -e .
	touch $@
