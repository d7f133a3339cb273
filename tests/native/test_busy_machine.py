import os
import subprocess
import sys
import time

import dgl
import pytest
import torch
from cases import build, directed, each_layer, gradients, graph_of, random_forest

from dgl_treelstm.native import load, threads


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@each_layer
@pytest.mark.parametrize("sizes", [[40] * 30, [1200]], ids=["lanes", "parts"])
def test_making_way_changes_no_bit(name, sizes, monkeypatch):
    layer, feat = build(name, 40, 50), torch.randn(1200, 40, requires_grad=True)
    graph = dgl.batch([graph_of(directed(layer, random_forest(size, reach=size)), size) for size in sizes])
    results = []
    for has_room in True, False:
        monkeypatch.setattr(load, "has_room_for_threads", lambda _, answer=has_room: answer)
        h = layer(graph, feat)
        results.append((h, gradients(h.square().sum(), None, [feat, *layer.parameters()])))
    torch.testing.assert_close(*results, atol=0, rtol=0)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_other_processes_on_our_cores_leave_us_one_thread():
    allowed, parts = os.sched_getaffinity(0), threads.part_count()
    os.sched_setaffinity(0, sorted(allowed)[:2])
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        deadline = time.monotonic() + 10
        while threads.thread_count() > 1 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert (threads.thread_count(), threads.part_count()) == (1, parts)
    finally:
        os.sched_setaffinity(0, allowed)
        for rival in rivals:
            rival.kill()
            rival.wait()
