PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(wildcard src/*)

.PHONY: demo test lint bench clean

demo: .venv/has-demo .venv/built
	$(BIN)/python -m benchmarks.demo

test: .venv/has-test .venv/built
	$(BIN)/python -m pytest

lint: .venv/has-lint .venv/built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint src/*
	$(BIN)/mypy

bench: .venv/has-bench .venv/built
	$(BIN)/python -m pytest benchmarks/test_races.py benchmarks/test_limits.py -q -W ignore \
		--benchmark-quiet --benchmark-json=build/races.json
	$(BIN)/python -m benchmarks.report build/races.json

clean:
	rm -rf .venv build dist *.egg-info linfast/_kernels/*.so

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

.venv/has-%: pyproject.toml .venv/ready
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

.venv/built: $(SOURCES) .venv/ready
	$(BIN)/python -m pip install --quiet --editable .
	touch $@
