import copy
import subprocess
import sys

import pytest
import torch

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
