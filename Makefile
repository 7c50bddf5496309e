PYTHON ?= python3
WORKERS ?= 2

BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Without cached bytecode, each command that a test starts would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

# A strict editable install links each file by name, so it is stale once the list of files or pyproject.toml changes.
SOURCES := $(sort $(shell find app fsm operations providers -type f ! -name '*.pyc'))
INSTALLED := installed-$(firstword $(shell echo '$(SOURCES)' | cat - pyproject.toml | cksum))

.PHONY: venv lint test test-browser collect evidence demo bench diagrams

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

collect: venv
	$(BIN)/pytest --collect-only --quiet

# Each command runs in a clean export of HEAD, and builds its own environment there. A failed run is bundled too.
COLLECT ?= make collect
SUITE ?= make test
EVIDENCE := build/evidence
RECORD := env -u ONCEWARD_URL -u ONCEWARD_DATABASE_URL ONCEWARD_HOME=$(EVIDENCE) $(BIN)/onceward

evidence: export ONCEWARD_EVIDENCE_ENV += PIP_INDEX_URL PIP_TRUSTED_HOST PIP_FIND_LINKS PIP_CONFIG_FILE PIP_CERT \
	SSL_CERT_FILE HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy GITEA_BIN TEA_BIN GIT_LFS_BIN INITDB_BIN
evidence: venv
	status=0; \
	$(RECORD) evidence run collection --repo local/onceward -- $(COLLECT) || status=$$?; \
	$(RECORD) evidence run suite --repo local/onceward -- $(SUITE) || status=$$?; \
	$(RECORD) export HEAD --output $(EVIDENCE)/bundle.json && $(RECORD) replay $(EVIDENCE)/bundle.json && exit $$status

demo: .venv/$(INSTALLED).demo
	$(BIN)/onceward demo

bench: .venv/$(INSTALLED).bench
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
