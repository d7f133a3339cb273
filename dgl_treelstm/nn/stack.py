"""Several layers, each reading the states of the one before."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

from .base import InitialState, Layer, States
from .cells.base import check_dropout
from .plan import Plan


class StackedTreeLSTM(Layer):
    """Layers that run one after another on the same trees, which are checked and scheduled once.

    The output is the last layer's. An `initial_state` has one more axis in front, for the layers.

    Args:
        layers: each one's `input_size` is the `output_size` of the one before. If any of them takes
            child-to-parent edges, so does the stack, and it reverses them for the top-down ones.
        dropout: the share of the states that is dropped between two layers in training.

    >>> import dgl
    >>> from dgl_treelstm import ChildSumTreeLSTM
    >>> stack = StackedTreeLSTM([ChildSumTreeLSTM(8, 16), ChildSumTreeLSTM(16, 16)], dropout=0.2)
    >>> stack(dgl.graph(([1, 2], [0, 0])), torch.randn(3, 8)).shape
    torch.Size([3, 16])
    """

    def __init__(self, layers: Iterable[Layer], dropout: float = 0.0) -> None:
        super().__init__()
        given = list(layers) if isinstance(layers, Iterable) else []
        if not given or not all(isinstance(layer, Layer) for layer in given):
            raise ValueError("layers must be a list of tree layers, such as [ChildSumTreeLSTM(8, 16), ...]")
        for number, (lower, upper) in enumerate(pairwise(given), 1):
            if lower.output_size != upper.input_size:
                raise ValueError(
                    f"layer {number} has input_size={upper.input_size}, but the one before gives "
                    f"{lower.output_size} numbers for each node: make them equal"
                )
        self.layers, self.dropout = nn.ModuleList(given), check_dropout(dropout)
        self.direction = "up" if any(layer.direction == "up" for layer in given) else "down"
        self.one_way = all(layer.one_way and layer.direction == self.direction for layer in given)
        self.input_size, self.output_size = given[0].input_size, given[-1].output_size

    def prepare(self, plan: Plan) -> None:
        for layer, own in self._with_plans(plan):
            layer.prepare(own)

    def run(self, plan: Plan, feat: Tensor, with_memory: bool, initial_state: InitialState | None) -> States:
        count = len(self.layers)
        if initial_state is not None and any(s.dim() < 2 or len(s) != count for s in initial_state):
            raise ValueError(f"a stack's initial states need a first axis for its {count} layers")
        for number, (layer, own) in enumerate(self._with_plans(plan)):
            start = None if initial_state is None else tuple(state[number] for state in initial_state)
            feat = (
                nn.functional.dropout(feat, self.dropout, self.training) if number and self.dropout else feat
            )
            if with_memory and number == count - 1:
                return layer(own, feat, return_memory=True, initial_state=start)
            feat = layer(own, feat, initial_state=start)
        return feat, None

    def reset_parameters(self) -> None:
        """Draw new weights for all layers."""
        for layer in self._layers():
            layer.reset_parameters()

    def equation_weights(self) -> dict[str, torch.Tensor]:
        """Each layer's weights, after its number and a dot."""
        return {
            f"{number}.{name}": weight
            for number, layer in enumerate(self._layers())
            for name, weight in layer.equation_weights().items()
        }

    def _layers(self) -> list[Layer]:
        return list(self.layers)  # type: ignore[arg-type]

    def _with_plans(self, plan: Plan) -> Iterable[tuple[Layer, Plan]]:
        for layer in self._layers():
            yield layer, plan if layer.direction == self.direction else plan.reversed(with_rows=True)
            plan = plan.per_node()
