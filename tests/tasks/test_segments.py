import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dgl_treelstm.tasks.encoding.segments import pooled, weighted_sums


@pytest.mark.parametrize("function", [pooled, weighted_sums])
@given(
    segments=st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=9), min_size=1),
    size=st.integers(1, 40),
)
def test_the_kernels_agree_with_torch(function, segments, size):
    starts, rows = np.cumsum([0, *map(len, segments)]), np.concatenate(segments)
    last = rows[starts[:-1]] if function is pooled else np.linspace(-1, 2, len(rows), dtype=np.float32)
    matrix = torch.randn(6, size, requires_grad=True)
    ours, theirs = (
        function(matrix.to(dtype), starts, rows, last).float() for dtype in (torch.float32, torch.float64)
    )
    upstream = torch.randn_like(ours)
    torch.testing.assert_close(
        *((out, torch.autograd.grad(out, matrix, upstream)) for out in (ours, theirs)), atol=1e-4, rtol=1e-4
    )
