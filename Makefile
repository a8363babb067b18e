# Every target first sets up what it needs in $(VENV): an editable install, rebuilt when csrc/ changes.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml $(shell find csrc reludiff -name '*.pyx' -o -path 'csrc/*' -type f)
RUFF := ruff==0.17.8
LINTERS := $(RUFF) mypy==2.5.0
SITE_TOOLS := mkdocs==1.6.1 mkdocs-material==9.8.3 mkdocstrings==1.0.8 mkdocstrings-python==2.0.12

.PHONY: demo test lint docs picture clean

demo: $(VENV)/.installed
	$(BIN)/reludiff verify --prop 400 nnets/mnist.nnet nnets/mnist_fp16.nnet 0.05

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 $(PYTEST_ARGS)

lint: $(VENV)/.installed-test
	$(BIN)/python -m pip install --quiet $(LINTERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ruff lays out the signatures.
docs: | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(SITE_TOOLS) $(RUFF)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# The top of the report that the README's first command writes. That command exits with 1.
picture: $(VENV)/.installed-test
	mkdir -p build
	$(BIN)/reludiff verify nnets/cnn.onnx nnets/cnn_int8.onnx --top1 --report build/signoff.html \
	    --center nnets/digits.npz --brightness 20/255 --step 1/255 --clip 0 1; test $$? = 1
	chromium --headless --no-sandbox --hide-scrollbars --window-size=920,664 \
	    --force-device-scale-factor=0.75 --screenshot=docs/signoff.png build/signoff.html

clean:
	rm -rf .venv build dist wheelhouse

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-test: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@ $(VENV)/.installed
