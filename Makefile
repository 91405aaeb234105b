PYTHON ?= python3
RELEASE ?= HEAD
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo cluster install tools test test-all test-slow lint breaking stubs lock

install: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

# Programs that the slow tests start, from conda-forge and Maven Central.
CONDA := micromamba create --yes --quiet --channel conda-forge --prefix
tools: .tools/llama.cpp/bin/llama-server .tools/deploy/bin/helm .tools/kafka

.tools/kafka: tests/support/kafka-jars/pom.xml
	rm -rf $@ $@.partial
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$@.partial
	mv $@.partial $@

.tools/llama.cpp/bin/llama-server:
	$(CONDA) $(CURDIR)/.tools/llama.cpp 'llama.cpp=9222=cpu*'

.tools/deploy/bin/helm:
	$(CONDA) $(CURDIR)/.tools/deploy kubernetes-helm=4.2 kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4 \
		docker-compose=5.5 actionlint=1.7

demo: export SELFRAG_DATA_DIR = $(CURDIR)/.demo
demo: install
	$(BIN)/selfrag ingest examples/bank
	$(BIN)/selfrag ask --batch examples/questions.jsonl

# The seven services as separate processes, on PostgreSQL and Apache Kafka.
cluster: install .tools/kafka
	$(BIN)/python -m scripts.cluster

PYTEST := $(BIN)/pytest -q --numprocesses 2 --dist loadfile

test: install
	$(PYTEST) -m 'not slow'

test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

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
