import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dgl_treelstm.native.matmul import matmul
from dgl_treelstm.native.threads import team_size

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
)
def test_products_match_float64(rows, columns, depth, turn_left, turn_right, start, parts):
    torch.manual_seed(0)
    left, right = inside_nans(rows, depth, turn_left)[0], inside_nans(depth, columns, turn_right)[0]
    out, frame = inside_nans(rows, columns)
    start = {"zero": None, "row": inside_nans(1, columns)[0][0], "out": out}[start]
    expected = left.double() @ right.double() + (0 if start is None else start)
    team_size()
    matmul(out, left, right, start, parts)
    torch.testing.assert_close(out.double(), expected, atol=1e-3, rtol=0)
    assert frame.isnan().sum() == frame.numel() - out.numel()


def test_strided_and_expanded_matrices_are_read_rightly():
    left, right = torch.randn(1, 40).expand(30, 40), torch.randn(80, 60)[::2, ::3]
    out, start = torch.empty(30, 20), torch.randn(40)[::2]
    matmul(out, left, right, start, 1)
    torch.testing.assert_close(out, left @ right + start, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "shapes", [((3, 4), (2, 5), (5, 4), (4,)), ((2, 4), (2, 5), (6, 4), (4,)), ((2, 4), (2, 5), (5, 4), (3,))]
)
def test_shapes_that_do_not_fit_are_refused(shapes):
    with pytest.raises(ValueError, match="cannot multiply"):
        matmul(*map(torch.zeros, shapes), 1)
