PYTHON ?= python3
BIN := .venv/bin
# Many tests start a process, which would otherwise compile its imports each time.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-slow validity docs format clean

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
	$(PYTEST) -m "not slow"

test-slow: .venv/tools
	$(PYTEST) -m slow

validity: .venv/product
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/validity.py
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/false_alarms.py

docs: .venv/tools
	$(BIN)/mkdocs build

format: .venv/tools
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf .venv .cache build letter.model

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[all]"
	@touch $@

# uv takes seconds where pip takes minutes, but it does not read pip's settings, such as a mirror.
.venv/tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[all,dev]" \
		|| $(BIN)/python -m pip install --quiet --editable ".[all,dev]"
	@touch .venv/product $@
