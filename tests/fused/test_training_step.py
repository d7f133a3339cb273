"""An estimator's training step never waits for the device."""

import pytest
from devices import DISTANT, never_waiting
from samples import phrases, small, targets

TREES = phrases(9)


@pytest.mark.parametrize("task", ["classify", "regress", "relabel", "prune"])
@pytest.mark.parametrize("encoder", ["cross", "bidirectional"])
def test_the_loss_and_its_gradients_read_nothing_back(task, encoder):
    model = small(task, encoder=encoder, vectors={"cat": [1.0, 0.0]}, spelling=True)
    batch = model.prepare(TREES, targets(task, TREES)).batch(range(9))
    network = model.network_.to(DISTANT)
    with never_waiting():
        network.loss(network(batch), batch).backward()
    assert {parameter.grad.device.type for parameter in network.parameters()} == {DISTANT}
