PYTHON ?= python3
WORKERS ?= 2

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# A strict editable install links each file by name, so it is stale once the list of files or pyproject.toml changes.
SOURCES := $(sort $(shell find app fsm operations providers -type f ! -name '*.pyc'))
INSTALLED := installed-$(firstword $(shell echo '$(SOURCES)' | cat - pyproject.toml | cksum))

.PHONY: venv lint test test-browser demo bench diagrams

venv: .venv/$(INSTALLED).test

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test: lint
	$(BIN)/pytest -n $(WORKERS) -m 'not browser' --cov

test-browser: venv
	$(BIN)/pytest -m browser

demo: .venv/$(INSTALLED).demo
	$(BIN)/onceward demo

bench: venv
	$(BIN)/python -m benchmarks

diagrams: venv
	$(BIN)/onceward diagrams

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The suffix names the extra to install.
.venv/$(INSTALLED).%: | $(BIN)/python
	find .venv -maxdepth 1 -name 'installed-*' ! -name '$(INSTALLED).*' -delete
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]' --config-settings editable_mode=strict
	touch $@
