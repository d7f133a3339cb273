import time
import weakref

import torch

from dgl_treelstm.fused.numba_backend import spares


def test_a_buffer_is_lent_again_only_when_it_is_free_and_is_given_back_soon():
    first = torch.from_numpy(spares.lend(1000))
    address, view = first.data_ptr(), first[1:]
    del first
    second = spares.lend(1000)
    assert second.ctypes.data != address
    del view
    third = spares.lend(1050)
    assert third.ctypes.data == address and len(third) == 1050
    buffer, deadline = weakref.ref(third.base), time.monotonic() + 20
    del third
    while buffer() is not None and time.monotonic() < deadline:
        time.sleep(0.1)
    assert buffer() is None
