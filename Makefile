PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint bench

run: .venv/.installed
	$(BIN)/threshgrid run demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

# In file order, the long group of SLURM tests starts early.
test-slow: .venv/.installed-dev
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python hatch_build.py
	$(BIN)/mypy
	@# import-linter reads no stubs, so it gets the wheel's layout.
	view=$$(mktemp -d) && trap 'rm -r "$$view"' EXIT && cp -r threshgrid pyproject.toml "$$view" \
		&& cp -r cluster tasks threshold "$$view/threshgrid" && cd "$$view" && "$(CURDIR)/$(BIN)/lint-imports"

# DATA names the paper's data file if `threshgrid fetch creditcard` cannot; ONLY picks benchmarks.
bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data "$(DATA)") $(ONLY)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "threshgrid needs Python 3.11 or later: make PYTHON=python3.12"; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python tools/install --editable
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python tools/install --editable $*
	@touch $@ .venv/.installed
