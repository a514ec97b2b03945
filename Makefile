PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test validity format clean

demo: .venv/product
	$(BIN)/manyclass train examples/letter.train.csv -o letter.model
	@echo
	$(BIN)/manyclass evaluate letter.model examples/letter.test.csv
	@echo
	@mkdir -p build
	$(BIN)/manyclass predict letter.model examples/letter.test.csv --top 5 -o build/predictions.csv
	@head -4 build/predictions.csv

test: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src  # Many tests start a process, which may not cache bytecode.
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

validity: .venv/product
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/validity.py
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/false_alarms.py

format: .venv/tools
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf .venv .cache build letter.model

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[all]"
	@touch $@

.venv/tools: .venv/product
	$(BIN)/python -m pip install --quiet --editable ".[all,dev]"
	@touch $@
