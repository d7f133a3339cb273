"""Which back end runs, and what Triton compiles and launches."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from cases import build, graph_of
from devices import CUDA, DEVICE, VARIABLE

from dgl_treelstm.fused.choice import backend_for


def chosen(device, dtype=torch.float32):
    return backend_for(torch.empty(1, 1, 1, dtype=dtype, device=device)).__module__.split(".")[-2]


def test_kernels_compile_for_sm_90_once_in_each_form_and_take_two_launches_a_level(triton):
    script, environment = Path(__file__).with_name("stand_in_gpu.py"), os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    # Each kernel comes with the formats of its tensor core instructions, of which true float32 has none.
    products = [
        [kernel, *formats]
        for kernel in ("multiply", "multiply_backward", "add_block_gradients")
        for formats in ([], ["tf32"], ["bf16"], ["f16"])
    ]
    with_dropout = [["forward"], ["backward"], ["multiply"], ["multiply_backward"]]
    assert sorted(record["compiled"]) == sorted([["forward"], ["backward"], *products, *with_dropout])
    three_levels_with_a_wide_node = record["launched"][-1]
    assert three_levels_with_a_wide_node == {
        "forward": 3, "multiply": 2, "backward": 3, "multiply_backward": 2, "add_block_gradients": 1,
    }  # fmt: skip


def test_the_variable_chooses_a_back_end_where_it_fits(triton, monkeypatch):
    assert chosen(DEVICE) == "triton_backend" and chosen(DEVICE, torch.float64) == "torch_backend"
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert chosen(DEVICE) != "triton_backend"
    monkeypatch.undo()
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    for value, on_cpu in ("triton", "numba"), ("torch", "torch"), ("", "numba"):
        monkeypatch.setenv(VARIABLE, value)
        assert chosen("cpu") == f"{on_cpu}_backend"


def test_an_unknown_back_end_is_an_error(monkeypatch):
    monkeypatch.setenv(VARIABLE, "cuda")
    with pytest.raises(ValueError, match=f"{VARIABLE} must be one of 'torch', 'triton', not 'cuda'"):
        build("child-sum")(graph_of([], 1), torch.randn(1, 5))


@pytest.mark.parametrize(
    "module, fault", [(None, "not installed"), (SimpleNamespace(__version__="3.5.1"), "not 3.5.1")]
)
def test_triton_is_needed_only_when_chosen(monkeypatch, module, fault):
    monkeypatch.setitem(sys.modules, "triton", module)
    monkeypatch.delenv(VARIABLE, raising=False)
    assert chosen(DEVICE) == ("torch_backend" if CUDA else "numba_backend")
    monkeypatch.setenv(VARIABLE, "triton")
    with pytest.raises(ValueError, match=f"{fault}.*pip install"):
        chosen(DEVICE)
