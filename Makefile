PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test cluster lint docs lock java

setup: java .venv/.installed

demo: setup
	$(BIN)/themecast demo

test: setup
	$(BIN)/pytest

cluster: setup
	$(BIN)/python -m tests.backends.cluster

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed
	$(BIN)/python docs/generate.py

lock: .venv/.installed
	$(BIN)/uv pip compile --quiet --all-extras --python-platform linux --python-version 3.11 \
		--no-header --no-annotate pyproject.toml --output-file requirements.lock

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' || { \
		echo "themecast needs Java 17 or later. Install it (on Debian: apt install openjdk-17-jre-headless), or set JAVA_HOME." >&2; \
		exit 1; }

.venv/.installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "themecast needs Python 3.11 or later. Install it, or name it: make PYTHON=python3.12 …" >&2; \
		exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	@echo "Installing about 7 GB, mostly PyTorch's CUDA libraries (UV_TORCH_BACKEND=cpu leaves them out)."
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint requirements.lock --editable ".[spark,dev]"
	touch $@
