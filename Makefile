PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
LOWEST := .venv-lowest
CHAPTERS ?= $(basename $(notdir $(wildcard notebooks/*.py)))
RESULTS ?= $(basename $(notdir $(wildcard book/results/*.yaml)))
QUIET := KORLAB_PROGRESS=off HF_HUB_DISABLE_PROGRESS_BARS=1 HF_HUB_VERBOSITY=error \
	HF_DATASETS_DISABLE_PROGRESS_BARS=1 TRANSFORMERS_VERBOSITY=error
# Kernels start as `python`, which must be this environment's.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: install book test test-book test-install test-lowest bench lint chapters results clean

install: $(READY)

$(READY): pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt -e ".[all,dev]"
	touch $@

book: $(READY)
	$(QUIET) $(BIN)/jupyter-book build . --all --warningiserror --nitpick --keep-going --quiet

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --doctest-modules --nbval --nbval-current-env

# The built book and a run's page, in Chromium.
test-book: book
	$(BIN)/pytest -m browser tests/book

# A wheel and a git URL, each installed into an empty environment.
test-install: $(READY)
	$(BIN)/pytest -m install tests/install

# The fast tests, with the oldest packages that pyproject.toml allows. Only the book's are left out.
test-lowest: $(LOWEST)/.installed
	PATH="$(CURDIR)/$(LOWEST)/bin:$$PATH" $(LOWEST)/bin/pytest tests -m "not browser and not install and not slow"

$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) tests/lowest.py > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pip install --quiet --no-compile -c $(LOWEST)/lowest.txt \
		-e ".[llama,qwen,torch,gguf,fast,cluster]" hypothesis jsonschema nervaluate playwright pytest typesafe-sdk
	touch $@

# Needs the public data. BENCH="--record count" saves one group's figures for the book.
bench: $(READY)
	$(QUIET) $(BIN)/python -m benchmarks $(BENCH)

# Rebuild each NAME.ipynb, outputs included, from NAME.py. Choose with CHAPTERS=NAME.
chapters: $(READY)
	$(QUIET) $(BIN)/python book/refresh.py $(CHAPTERS)

# Record runs on the public data again. Choose with RESULTS=NAME.
results: $(READY)
	$(BIN)/python book/record.py $(RESULTS)

clean:
	rm -rf _build dist korlab-out notebooks/korlab-out
