# constraints.txt pins the versions for Python 3.11.
PYTHON ?= python3.11
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
# Each test process gets one thread, since spinning threads that share cores stall each other.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4

.PHONY: demo test gpu

demo: .venv/installed
	$(BIN)/dgl-treelstm demo

test: .venv/installed-dev .venv/dgl-2.1
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(PYTEST)
	PYTHONPATH=.venv/dgl-2.1 $(PYTEST) tests/nn tests/trees/test_graphs.py -k "not huge_chains"

# On a machine with a GPU: the CUDA tests, then the timings of both back ends.
gpu: .venv/installed-dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch sees no GPU'"
	$(PYTEST)
	DGL_TREELSTM_BACKEND=torch $(BIN)/python benchmarks/report.py --device cuda --out build/cuda-torch
	DGL_TREELSTM_BACKEND=triton $(BIN)/python benchmarks/report.py --device cuda --out build/cuda-triton

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable ".[dev]"
	touch $@

# The other DGL that we support, laid over the first through PYTHONPATH.
.venv/dgl-2.1: .venv/installed
	rm -rf $@
	$(PIP) pandas
	$(BIN)/pip install --quiet --no-deps --target $@ dgl==2.1.0
