# The tests need onnxruntime, which has no build for Python 3.15.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
OLDER_PYTHON ?= python3.12
BIN := .venv/bin
SOURCES := pyproject.toml setup.py $(wildcard src/*)

.PHONY: demo test lint bench sweep bench-pipelines docs clean
.PHONY: check-huge check-sanitized check-fuzz check-ctrl-c check-install
.PRECIOUS: .venv/has-%

demo: .venv/has-demo .venv/built
	$(BIN)/python -m benchmarks.demo

test: .venv/has-test .venv/built
	$(BIN)/python -m pytest

lint: .venv/has-lint .venv/built
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(CURDIR)/$(BIN):$$PATH" cython-lint src/*
	$(BIN)/mypy

RACE := $(BIN)/python -m pytest benchmarks/test_races.py -q -W ignore --benchmark-quiet --benchmark-json=.venv/races.json

bench: .venv/has-bench .venv/older/ready .venv/built
	$(RACE) -k test_headline
	$(BIN)/python -m benchmarks.report .venv/races.json
	$(BIN)/python -m benchmarks.limits

sweep: .venv/has-bench .venv/older/ready .venv/built
	$(RACE) -k test_sweep
	$(BIN)/python -m benchmarks.report .venv/races.json

bench-pipelines: .venv/has-bench .venv/built
	$(BIN)/python -W ignore -m benchmarks.beyond_memory

docs: .venv/has-test .venv/built
	$(BIN)/python -m docs.write_api
	MPLBACKEND=Agg $(BIN)/python -m docs.draw_examples

check-huge: .venv/has-test .venv/built
	$(BIN)/python -m pytest checks/test_huge.py

check-sanitized: .venv/has-test .venv/built
	checks/sanitize.sh

check-fuzz: .venv/has-test .venv/built
	$(BIN)/python -m checks.fuzz_load

check-ctrl-c: .venv/built
	$(BIN)/python -m checks.ctrl_c

check-install:
	checks/install.sh

clean:
	rm -rf .venv build dist *.egg-info linfast/_kernels/*.so

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=26.3"
	touch $@

.venv/has-%: pyproject.toml .venv/ready
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# See benchmarks/older_peers.py. Where they cannot be installed, the races skip them.
.venv/older/ready: pyproject.toml .venv/ready
	$(OLDER_PYTHON) -m venv --clear $(@D) && $(BIN)/pip --python $(@D) install --quiet --group older-peers && touch $@ \
		|| rm -rf $(@D)

.venv/built: $(SOURCES) .venv/ready
	$(BIN)/python -m pip install --quiet --editable .
	touch $@
