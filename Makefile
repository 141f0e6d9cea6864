VENV ?= .venv
PYTHON ?= python3
export PATH := $(abspath $(VENV))/bin:$(PATH)

KERNELS := $(shell find torch_tvcuda/csrc -type f)
NATIVE := $(KERNELS) $(wildcard test/*/*.h test/*/*.cpp test/*/*.cu test/*/*.cuh benchmarks/*.cpp)

.PHONY: demo test test-oldest bench lint format

demo: $(VENV)/.built
	$(VENV)/bin/python examples/demo.py $(if $(IMAGE),"$(IMAGE)")

test: $(VENV)/.built $(VENV)/.test-packages
	OMP_WAIT_POLICY=passive $(VENV)/bin/python -m pytest -q -n auto

test-oldest:
	$(MAKE) test VENV=.venv-oldest PINS="torch==2.11.* torchvision==0.26.*"

bench: $(VENV)/.built
	$(VENV)/bin/python benchmarks/run.py

lint: $(VENV)/.linters
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	@$(VENV)/bin/clang-format --dry-run --Werror $(NATIVE)
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/mypy

format: $(VENV)/.linters
	$(VENV)/bin/ruff check --select I --fix .
	$(VENV)/bin/ruff format .
	@$(VENV)/bin/clang-format -i $(NATIVE)

$(VENV)/.packages: requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install -q -r requirements.txt $(foreach pin,$(PINS),"$(pin)")
	@touch $@

$(VENV)/.test-packages: test/requirements.txt $(VENV)/.packages
	$(VENV)/bin/pip install -q -r test/requirements.txt
	@touch $@

$(VENV)/.linters: $(VENV)/.packages Makefile
	$(VENV)/bin/pip install -q ruff==0.17.8 clang-format==23.1.8 mypy==2.5.0 import-linter==2.18
	@touch $@

$(VENV)/.built: $(VENV)/.packages setup.py pyproject.toml $(KERNELS)
	@echo "Compiling the kernels, which takes a few minutes."
	$(VENV)/bin/pip install -q --no-build-isolation --no-deps -e .
	@touch $@
