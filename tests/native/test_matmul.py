import numpy as np
import pytest
import torch
from cases import assert_matches_reference, build, each_layer, random_forest
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_treelstm.fused import choice
from dgl_treelstm.native.blas import sgemm_address
from dgl_treelstm.native.matmul import ZERO, multiply_part, product
from dgl_treelstm.native.tiles import Matrix

# Around the edges of a vector, a tile, a panel and a block of rows.
SIZES = st.sampled_from([0, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 33, 64, 65, 97, 129, 150, 321, 385, 800])


def inside_nans(rows, columns, transposed=False):
    """A random matrix, and the larger one that it lies in, so that a stray read or write shows."""
    if transposed:
        matrix, frame = inside_nans(columns, rows)
        return matrix.T, frame
    frame = torch.full((rows + 2, columns + 19), torch.nan)
    return frame[1:-1, 2 : 2 + columns].normal_(), frame


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    SIZES,
    SIZES,
    SIZES,
    st.booleans(),
    st.booleans(),
    st.sampled_from(["zero", "row", "out"]),
    st.integers(1, 3),
    st.booleans(),
)
def test_products_match_float64(rows, columns, depth, turn_left, turn_right, start, parts, blas):
    torch.manual_seed(0)
    left, right = inside_nans(rows, depth, turn_left)[0], inside_nans(depth, columns, turn_right)[0]
    out, frame = inside_nans(rows, columns)
    start = {"zero": None, "row": inside_nans(1, columns)[0].expand(rows, columns), "out": out}[start]
    expected = left.double() @ right.double() + (0 if start is None else start)
    matrices = [ZERO if m is None else Matrix(m.data_ptr(), *m.stride()) for m in (out, start, left, right)]
    for part in range(parts):
        multiply_part(sgemm_address() if blas else 0, *matrices, rows, columns, depth, part, parts)
    torch.testing.assert_close(out.double(), expected, atol=1e-3, rtol=0)
    assert frame.isnan().sum() == frame.numel() - out.numel()


@each_layer
def test_large_products_can_go_to_blas(name, monkeypatch):
    monkeypatch.setattr(choice, "HAS_AVX2", False)
    assert_matches_reference(name, build(name), random_forest(40), 40)


def test_the_plain_product_checks_its_matrices():
    left, right, out = (torch.randn(shape).numpy() for shape in ((200, 30), (30, 70), (200, 70)))
    product(left, right, out)
    np.testing.assert_allclose(out, left @ right, atol=1e-4)
    with pytest.raises(ValueError, match="shapes fit"):
        product(left, right, out[1:])
