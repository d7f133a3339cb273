"""What a user's functions are given, and DGL's built-in functions in the same terms."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import dgl
import torch
from dgl.function.message import BinaryMessageFunction, CopyMessageFunction
from dgl.ops.spmm import reshape_lhs_rhs
from torch import Tensor

Data = Mapping[str, Tensor]
_OPERATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "dot": lambda a, b: a * b if a.dim() == 1 else (a * b).sum(-1, keepdim=True),
}
# Each built-in reduction over a mailbox, and what it gives without messages.
REDUCTIONS: dict[str, tuple[Callable[[Tensor], Tensor], float]] = {
    "sum": (lambda mail: mail.sum(1), 0),
    "mean": (lambda mail: mail.mean(1), 0),
    "max": (lambda mail: mail.max(1).values, -torch.inf),
    "min": (lambda mail: mail.min(1).values, torch.inf),
}


class Columns(MutableMapping[str, Tensor]):
    """Some rows of a graph's data. `read` fetches a column when it is first asked for."""

    def __init__(self, names: Mapping[str, Any], read: Callable[[str], Tensor]) -> None:
        self._columns: dict[str, Any] = dict.fromkeys(names)
        self._read, self.fetched = read, list[Tensor]()

    def __getitem__(self, name: str) -> Tensor:
        if (column := self._columns[name]) is None:
            column = self._columns[name] = self._read(name)
            self.fetched.append(column)
        return column

    def __setitem__(self, name: str, column: Tensor) -> None:
        self._columns[name] = column

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class NodeBatch(dgl.udf.NodeBatch):
    def __init__(self, ntype: str, size: int, data: Columns, mailbox: Data | None = None) -> None:
        super().__init__(None, range(size), ntype, data, mailbox)

    def nodes(self) -> Tensor:
        return self.data[dgl.NID]


class EdgeBatch(dgl.udf.EdgeBatch):
    def __init__(self, etype: tuple[str, ...], size: int, src: Columns, data: Columns, dst: Columns) -> None:
        super().__init__(None, range(size), etype, src, data, dst)

    def edges(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.src[dgl.NID], self.dst[dgl.NID], self.data[dgl.EID]

    def are_passed_on(self, messages: Data) -> bool:
        """Whether these messages are just columns of this batch, each at most once."""
        fetched = {id(column) for side in (self.src, self.data, self.dst) for column in side.fetched}
        return len(fetched.intersection(map(id, messages.values()))) == len(messages)


def messages(function: Any, edges: EdgeBatch) -> Data:
    """The result of a message function, built in or not."""
    sides = edges.src, edges.dst, edges.data
    if isinstance(function, CopyMessageFunction):
        return {function.out_field: sides[function.target][function.in_field]}
    if isinstance(function, BinaryMessageFunction):
        left, right = sides[function.lhs][function.lhs_field], sides[function.rhs][function.rhs_field]
        return {function.out_field: _OPERATIONS[function.binary_op](*reshape_lhs_rhs(left, right))}
    return function(edges)
