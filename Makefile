# The first of these that runs, and is a version that we support.
CANDIDATES := python3 python3.13 python3.12 python3.11 python3.10 python3.14 python
SUPPORTED := import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 15))
PYTHON ?= $(shell for name in $(CANDIDATES); do $$name -c '$(SUPPORTED)' 2>/dev/null && echo $$name && break; done)
# With --system-site-packages, the torch that this Python already has is used.
VENV_FLAGS ?=

BIN := .venv/bin
# Recipes are expanded as they start, so this is known once .venv is there.
MINOR = $(shell $(BIN)/python -c 'import sys; print(sys.version_info.minor)')
# constraints.txt pins the versions for Python 3.11.
PIP = $(BIN)/python -m pip install --quiet $(if $(filter 11,$(MINOR)),--constraint constraints.txt)
HAS_DGL_1 = $(filter 10 11,$(MINOR))
# Each test process gets one thread, since spinning threads that share cores stall each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4
DGL_TESTS := tests/nn/test_accelerate.py tests/nn/test_layer_inputs.py tests/trees/test_graphs.py

.PHONY: demo test gpu

demo: .venv/installed
	$(BIN)/dgl-treelstm demo

test: .venv/installed-dev
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(PYTEST)
	$(if $(HAS_DGL_1),PYTHONPATH=.venv/dgl-2.1 $(PYTEST) $(DGL_TESTS) -k "not huge")

# The GPU tests and a short timing report, in the environment as it is: nothing is installed.
gpu:
	$(PYTHON) benchmarks/gpu_check.py

.venv/pyvenv.cfg:
	$(if $(PYTHON),,$(error Found no Python from 3.10 to 3.14: install one, or name it with PYTHON=))
	$(PYTHON) -m venv $(VENV_FLAGS) .venv || { rm -f $@; false; }

.venv/installed: setup.cfg constraints.txt | .venv/pyvenv.cfg
	$(PIP) --editable .
	$(if $(filter 10 11 12,$(MINOR)),,$(BIN)/python -m dgl_treelstm.install_dgl)
	touch $@

# Where DGL 1.1 is the default, the tests also lay DGL 2.1 over it through PYTHONPATH.
.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	$(if $(HAS_DGL_1),$(BIN)/python -m pip install --quiet --no-deps --upgrade --target .venv/dgl-2.1 dgl==2.1.0)
	touch $@
