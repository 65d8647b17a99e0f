VENV := .venv
PYTHON := $(VENV)/bin/python

.PHONY: demo test lint bench

demo: $(VENV)/.core
	@$(VENV)/bin/sameone demo

$(VENV)/.core: pyproject.toml
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml
	python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --editable ".[dev]"
	touch $@

test: $(VENV)/.dev
	$(PYTHON) -m pytest

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/.dev
	$(PYTHON) -m pip install --quiet --editable ".[bench]"
	PYTHONPATH=tests $(PYTHON) benchmarks/run.py $(ONLY)
