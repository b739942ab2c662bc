PYTHON ?= python3
BIN := .venv/bin
WITH_INTEL := PYTHONPATH=$$(echo .venv/drivers/intel/lib/*/site-packages)

.PHONY: demo test test-all test-oldest test-newest test-conda test-intel lint docs bench drivers figures device

demo: device
	$(BIN)/clnn demo

test: device .venv/dev.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 -m quick $(ARGS)

test-all: device .venv/dev.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 $(ARGS)

# A smoke test at the lower bounds in setup.cfg. Some have no wheels past Python 3.12.
test-oldest: device .venv/oldest/installed
	.venv/oldest/bin/python -m pytest tests/test_smoke.py tests/formats $(ARGS)

# The quick tests on the newest Python that clnn installs on. It needs micromamba.
test-newest: .venv/newest/installed
	.venv/newest/bin/python -m pytest -n auto --maxprocesses 4 -m quick $(ARGS)

# The smoke test and a kernel that its PoCL is apt to miscompile, in environment.yml's environment.
test-conda: .venv/conda/installed
	micromamba run --prefix $(CURDIR)/.venv/conda python -m pytest tests/test_smoke.py \
		'tests/sparse/test_products.py::test_sparse_times_sparse[gpu-float32-auto]' $(ARGS)

# Some tests on Intel's runtime, found as it is on Windows. It is for x86-64 only.
test-intel: .venv/dev.installed .venv/drivers/intel
	$(WITH_INTEL) CLNN_DEVICE='Intel(R) OpenCL 20' \
		$(BIN)/python -m pytest -n auto --maxprocesses 4 tests/test_smoke.py \
		tests/runtime/test_queue.py tests/models/test_small_calls.py $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/site
	@echo 'The manual is in build/site/docs/index.html'

bench: device .venv/bench.installed $(filter drivers,$(ARGS))
	$(BIN)/python -m experiments.bench $(ARGS)

# The CPU drivers that `make bench ARGS=drivers` compares, on x86-64 Linux. None is registered with
# the system, so no program's choice of device changes.
drivers: .venv/drivers/intel
	-$(MAKE) .venv/drivers/conda-forge

.venv/drivers/intel: | $(BIN)/pip
	$(BIN)/pip install --quiet --ignore-installed --prefix $@ intel-opencl-rt intel-cmplr-lib-rt

.venv/drivers/conda-forge:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge pocl-cpu

# Without ARGS it is the gallery's own run. On x86-64 Linux, Krpan's figures also get Intel's runtime.
HAS_INTEL := $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m))
figures: device $(if $(ARGS),,$(if $(HAS_INTEL),.venv/drivers/intel))
ifdef ARGS
	$(BIN)/python -m experiments $(ARGS)
else
	$(if $(HAS_INTEL),$(WITH_INTEL)) $(BIN)/python -m experiments --out plots --every-driver krpan
	$(BIN)/python -m experiments --out plots kharbanda rao mofrad transpose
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

.venv/newest/installed: setup.cfg
	sh scripts/newest-python.sh $(CURDIR)/.venv/newest
	@touch $@

.venv/conda/installed: setup.cfg environment.yml
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv/conda --file environment.yml
	.venv/conda/bin/python -m pip install --quiet pytest hypothesis
	@touch $@
