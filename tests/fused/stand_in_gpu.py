"""Train on a stand-in for an sm_90 card, and print what was compiled and launched as JSON.

Triton dispatches and compiles as it would for the real card, but a launch is only recorded. This runs in
a process of its own, because a kernel that was defined for the interpreter cannot be compiled.
"""

import json
import re
from collections import Counter
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from dgl_treelstm import NaryTreeLSTM, TopDownTreeLSTM, Tree, to_graph
from dgl_treelstm.fused.triton_backend.backend import TritonBackend
from dgl_treelstm.nn import plan

compiled, launched = [], []


def flat(value):
    if isinstance(value, tuple):
        return [item for part in value for item in flat(part)]
    return [value]


def launcher(source, metadata):
    expected = len(flat(tuple(source.signature.values())))

    def launch(*call):
        grid, arguments = call[:3], call[9:]
        assert min(grid) > 0 and len(flat(arguments)) == expected
        # The kernels were compiled for addresses on 16 bytes, and only addresses are this large.
        assert all(value % 16 == 0 for value in flat(arguments) if isinstance(value, int) and value > 2**20)
        launched[-1][source.name] += 1

    return launch


def note_compilation(module, function, name, files, key):
    with open(files[f"{name}.ptx"]) as ptx:
        formats = set(re.findall(r"mma\S*\.f32\.(\w+)\.\1", ptx.read()))
    compiled.append([name, *formats])


def train(layer, parents, autocast=None):
    launched.append(Counter())
    graph = to_graph([Tree(parents, "x" * len(parents))], layer.direction)
    with torch.autocast("cpu", autocast, enabled=autocast is not None):
        h = layer(graph, torch.zeros(len(parents), 5))
    h.backward(torch.zeros(h.numel() + 1)[len(parents) % 2 :][: h.numel()].view_as(h))  # Aligned or not.


triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        launcher_cls=launcher,
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 64 * 1024},  # Small cards have no more.
            load_binary=lambda *_: (object(), object(), 0, 0, 1024),
        ),
    )
)
triton.knobs.runtime.kernel_load_start_hook.add(note_compilation)
plan.backend_for = lambda weights: TritonBackend

nary = NaryTreeLSTM(5, 150, 3, overflow="share", sparse=True)
for size in 2, 17, 18, 33:
    train(nary, range(-1, size - 1))
    train(nary, [-1] + [0] * size)
    train(TopDownTreeLSTM(5, 150), [-1] + [0] * size)
train(NaryTreeLSTM(5, 150, dropout=0.5), [-1, 0])
train(nary, [-1, 0], torch.bfloat16)
train(nary, [-1, 0], torch.float16)
torch.set_float32_matmul_precision("high")
train(nary, [-1, 0])
train(nary, [-1, 0] + [1] * 60)
print(json.dumps({"compiled": compiled, "launched": launched}))
