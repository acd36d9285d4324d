PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test slow notebooks lint site bench

demo: $(VENV)/.has-package
	mkdir -p build
	$(BIN)/cvxrelu fit data/nile.csv --alpha 0.001 --out build/nile.json --plot build/nile.png
	@echo "wrote build/nile.json and build/nile.png"

test: $(VENV)/.has-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4

slow: $(VENV)/.has-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m slow

# With REFRESH=1 it also writes each .ipynb from its source.
notebooks: $(VENV)/.has-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 -m notebook tests/test_notebooks.py $(if $(REFRESH),--refresh-notebooks)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

site: $(VENV)/.has-site
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build
	@echo "to read and search it, run: $(PYTHON) -m http.server --bind localhost --directory build/site"

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(TABLES)

$(VENV)/.has-package: pyproject.toml $(wildcard data/*)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-test $(VENV)/.has-lint $(VENV)/.has-site $(VENV)/.has-bench: $(VENV)/.has-%: $(VENV)/.has-package
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
