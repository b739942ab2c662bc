PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-oldest lint docs bench figures device

demo: device
	$(BIN)/clnn demo

test: device .venv/dev.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m quick $(ARGS)

test-all: device .venv/dev.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

# A smoke test at the lower bounds in setup.cfg. Some have no wheels past Python 3.12.
test-oldest: device .venv/oldest/installed
	.venv/oldest/bin/python -m pytest tests/test_smoke.py tests/formats $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	@echo 'The manual is in build/site/docs/index.html'

bench: device .venv/bench.installed
	$(BIN)/python -m experiments.bench $(ARGS)

# Without ARGS it is the gallery's own run. Rao's and Mofrad's whole ranges would take days.
figures: device
ifdef ARGS
	$(BIN)/python -m experiments $(ARGS)
else
	$(BIN)/python -m experiments --full krpan kharbanda transpose
	$(BIN)/python -m experiments rao mofrad
endif

device: .venv/clnn.installed
	@sh scripts/ensure-device.sh $(BIN)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'clnn needs Python 3.11 or newer. Name one: make PYTHON=python3.12' >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/clnn.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev.installed .venv/bench.installed .venv/compilers.installed .venv/docs.installed: .venv/%.installed: .venv/clnn.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

.venv/oldest/installed: setup.cfg | $(BIN)/pip
	$(PYTHON) -m venv --clear .venv/oldest
	sed -n '/^install_requires/,/^$$/s/^ \{1,\}\(.*\)>=/\1==/p' setup.cfg > .venv/oldest/bounds.txt
	.venv/oldest/bin/pip install --quiet --requirement .venv/oldest/bounds.txt pytest hypothesis
	@touch $@
