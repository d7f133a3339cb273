import copy
import subprocess
import sys

import pytest
import torch
from operations import Operations

from dgl_treelstm import LazyAdam

DTYPES = torch.float32, torch.float64


def twins(*shapes, dtype=torch.float32):
    ours = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    return ours, copy.deepcopy(ours)


def step_alike(optimizers, *parameter_lists):
    for parameters in zip(*parameter_lists, strict=True):
        gradient = torch.randn_like(parameters[0])
        for parameter in parameters:
            parameter.grad = gradient.clone()
    for optimizer in optimizers:
        optimizer.step()


@pytest.mark.parametrize("dtype", DTYPES)
def test_groups_and_schedulers_work_as_with_adam(dtype):
    ours, theirs = twins((7,), (3, 5, 4), (), dtype=dtype)
    optimizers = [
        kind([{"params": parameters[:1], "lr": 0.3, "weight_decay": 0.5}, {"params": parameters[1:]}], 0.1)
        for kind, parameters in ((LazyAdam, ours), (torch.optim.Adam, theirs))
    ]
    schedulers = [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5) for optimizer in optimizers]
    for _ in range(4):
        step_alike(optimizers + schedulers, ours, theirs)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    assert [parameter.grad for parameter in ours] == [None] * 3


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_state_dict_resumes_the_run(dtype, tmp_path):
    first, second = twins((4, 3), (5,), dtype=dtype)
    original, resumed = LazyAdam(first, 0.1), LazyAdam(second, 0.7)
    step_alike([resumed], second)
    for _ in range(3):
        step_alike([original], first)
    torch.save(original.state_dict(), tmp_path / "state")
    resumed.load_state_dict(torch.load(tmp_path / "state", weights_only=True))
    for source, target in zip(first, second, strict=True):
        target.data = source.detach().clone()
    step_alike([original, resumed], first, second)
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    with original.averaged(), resumed.averaged():
        torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_a_closure_gives_the_gradients_and_the_loss():
    weight = torch.ones(2, requires_grad=True)

    def closure():
        (loss := weight.square().sum()).backward()
        return loss

    assert LazyAdam([weight], 0.25).step(closure).item() == 2
    assert weight.tolist() == pytest.approx([0.75, 0.75])


def test_a_negative_rate_is_refused():
    with pytest.raises(ValueError, match="lr"):
        LazyAdam([torch.ones(2)], -1)


def test_a_step_does_not_wait_for_the_import_of_torchs_compiler():
    script = (
        "import sys, torch; from dgl_treelstm import LazyAdam; weight = torch.ones(2, requires_grad=True);"
        "weight.sum().backward(); LazyAdam([weight]).step(); print('torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def sparse(rows, values, height):
    picked = torch.zeros(height, *values.shape[1:], dtype=values.dtype, requires_grad=True)
    return torch.autograd.grad(torch.nn.functional.embedding(rows, picked, sparse=True), picked, values)[0]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("threads", [1, 2])
def test_a_large_parameter_follows_adam(dtype, threads):
    ours, theirs = twins((301, 251), dtype=dtype)
    optimizers = LazyAdam(ours, 0.01, 0.1), torch.optim.Adam(theirs, 0.01, weight_decay=0.1)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for _ in range(5):
            step_alike(optimizers, ours, theirs)
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(4, 3), (2, 3, 4), (5,)])
def test_a_parameter_that_is_not_contiguous_follows_adam(shape):
    ours, theirs = ([torch.nn.Parameter(torch.ones(*shape, 2).movedim(0, -2)[..., 0])] for _ in range(2))
    optimizers = LazyAdam(ours, 0.1), torch.optim.Adam(theirs, 0.1)
    for _ in range(3):
        step_alike(optimizers, ours, theirs)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_row_follows_an_adam_of_its_own_through_sparse_and_dense_gradients(dtype):
    table = torch.randn(4, 3, dtype=dtype, requires_grad=True)
    rows = [row.clone().requires_grad_() for row in table.detach()]
    ours, theirs = LazyAdam([table], 0.1, 0.2), torch.optim.Adam(rows, 0.1, weight_decay=0.2)
    for listed in None, [2, 0, 2], [], [1], None, [2, 3]:
        touched = torch.tensor(range(4) if listed is None else listed, dtype=torch.int64)
        gradient = sparse(touched, torch.randn(len(touched), 3, dtype=dtype), 4)
        table.grad = gradient.to_dense() if listed is None else gradient
        for number, row in enumerate(rows):
            row.grad = gradient.to_dense()[number] if number in touched else None
        ours.step()
        theirs.step()
    torch.testing.assert_close(table, torch.stack(rows), atol=1e-5, rtol=0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_average_smooths_the_weights_and_is_put_back(dtype, is_sparse):
    weight = torch.zeros(1, 1, dtype=dtype, requires_grad=True)
    optimizer = LazyAdam([weight], 1.0)
    for _ in range(2):
        weight.grad = (
            sparse(torch.tensor([0]), torch.ones_like(weight), 1) if is_sparse else torch.ones_like(weight)
        )
        optimizer.step()
    with optimizer.averaged():
        assert weight.item() == pytest.approx(-1 - 5 / 6)
    assert weight.item() == pytest.approx(-2)


@pytest.mark.parametrize("dtype", DTYPES)
def test_copying_into_its_tensors_resumes_the_run(dtype):
    first, second = twins((4, 3), dtype=dtype)
    original, resumed = LazyAdam(first, 0.1), LazyAdam(second, 0.1)
    for _ in range(3):
        step_alike([original], first)
    for name, tensor in resumed.tensors().items():
        tensor.copy_(original.tensors()[name])
    step_alike([original, resumed], first, second)
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_the_state_of_another_model_is_refused():
    (small,), (large,) = (twins(shape)[0] for shape in ((2, 3), (50, 3)))
    step_alike([first := LazyAdam([small])], [small])
    (second := LazyAdam([large])).load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match=r"does not fit a parameter of shape \(50, 3\)"):
        step_alike([second], [large])


@pytest.mark.parametrize(("tables", "limit"), [(0, 4), (1, 40)])
def test_the_step_that_a_gpu_takes_is_a_few_calls_and_reads_nothing_back(tables, limit):
    parameters = twins(*[(5, 3)] * 8, dtype=torch.float64)[0]  # Like any on a GPU, these go through torch.
    optimizer = LazyAdam(parameters, weight_decay=0.1)
    for _ in range(2):
        for parameter in parameters:
            parameter.grad = torch.ones_like(parameter)
        if tables:
            parameters[0].grad = sparse(torch.tensor([1, 1]), torch.ones(2, 3).double(), 5)
        with Operations() as operations:
            optimizer.step()
    assert len(operations.names) <= limit
    assert not {"_local_scalar_dense", "_coalesce", "nonzero", "_unique2"} & {*operations.names}
