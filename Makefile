PYTHON ?= python3
RELEASE ?= HEAD
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo install test lint breaking stubs lock

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

demo: export SELFRAG_DATA_DIR = $(CURDIR)/.demo
demo: install
	$(BIN)/selfrag ingest examples/bank
	$(BIN)/selfrag ask --batch examples/questions.jsonl

test: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	scripts/stubs.sh --check

# Fails if the protos would break a caller of the commit RELEASE.
breaking: install
	$(BIN)/buf breaking --against '.git#ref=$(RELEASE)'

stubs: install
	scripts/stubs.sh

# Pins what .venv holds now. A local label such as +cpu is dropped, so the pin holds on any index.
lock:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock
