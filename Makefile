# Needs Python 3.11 or later, make and a C++ compiler. Everything is installed in .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
FUZZ_SECONDS ?= 600

.PHONY: demo test lint fuzz bench docs

demo: $(READY) ## Generate a million orders, and clean them.
	cd examples/orders && ../../$(BIN)/python generate.py
	$(BIN)/brewery run examples/orders

test: $(READY)
	$(BIN)/pytest -n auto

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

fuzz: ## The native codec under AddressSanitizer and UBSan.
	$(MAKE) -C fuzz run SECONDS=$(FUZZ_SECONDS)

bench: $(READY)
	$(BIN)/python -m benchmarks core

docs: $(READY) ## Write the step reference, and the typed options of the Python API, from the declarations.
	$(BIN)/python docs/make_steps.py
	$(BIN)/python docs/make_options.py

$(READY): pyproject.toml CMakeLists.txt $(wildcard brewery/native/*pp)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[all,dev]'
	touch $@
