"""One propagation, in ordinary differentiable operations that each touch only a level's rows.

Stock DGL writes a level's results into a copy of the whole column. Here they stay apart, are handed to the
levels that read them, and are joined once at the end.
"""

from functools import partial
from typing import Any

import dgl
import torch
from dgl.frame import infer_scheme
from dgl.function.reducer import SimpleReduceFunction
from torch import Tensor

from .batches import REDUCTIONS, Columns, Data, EdgeBatch, NodeBatch, messages
from .routes import Routes, Rows, cut


class Propagation:
    def __init__(self, graph: dgl.DGLGraph, routes: Routes, message: Any, reduce: Any, apply: Any) -> None:
        self.routes, self.message, self.reduce, self.apply = routes, message, reduce, apply
        (self.node_frame,), (self.edge_frame,) = graph._node_frames, graph._edge_frames
        (self.ntype,), (self.etype,), self.idtype = graph.ntypes, graph.canonical_etypes, graph.idtype
        self.node_names = dict.fromkeys([*self.node_frame, dgl.NID])
        self.edge_names = dict.fromkeys([*self.edge_frame, dgl.EID])
        columns = *self.node_frame.values(), *self.edge_frame.values()
        devices = (column.storage.device if column.device is None else column.device[0] for column in columns)
        self.device = next(
            (device for device in map(torch.device, devices) if device.type != "cpu"), graph.device
        )
        # A column is read for many levels at once, perhaps first inside a function's own `no_grad`.
        self.grad_mode = partial(torch.set_grad_enabled, torch.is_grad_enabled())
        self.interrupted, self.order = False, routes.stock_order
        self.written: dict[str, dict[int, Tensor]] = {}  # by column, then by level
        self.dealt: dict[tuple[str, Rows], dict[int, Tensor]] = {}  # the graph's own columns, in parts
        self.in_transit: dict[tuple[str, int], Tensor] = {}  # by column and parcel

    def run(self) -> int:
        """Pull the frontiers until the end, or an interruption. Returns how many are done."""
        done = 0
        while done < self.routes.depth and not self.interrupted:
            self._pull(done)
            done += 1
        self._store()
        return done

    def interrupt(self) -> None:
        """Bring the graph up to date now, and stop after this level."""
        self.interrupted = True
        self._store()

    def _pull(self, level: int) -> None:
        routes, results = self.routes, self._reduced(level)
        if not (size := routes.nodes.sizes[level]):
            return
        if self.apply is not None:
            data = self._node_columns(routes.nodes, level)
            data.update(results)
            results = self.apply(NodeBatch(self.ntype, size, data))
        for name, rows in results.items():
            self._write(name, level, rows)

    def _reduced(self, level: int) -> Data:
        routes, built_in = self.routes, isinstance(self.reduce, SimpleReduceFunction)
        buckets, size = routes.buckets_of[level], routes.nodes.sizes[level]
        if not buckets and not (built_in and size):
            return {}
        if not buckets:
            like = messages(self.message, self._edge_batch(level))[self.reduce.msg_field]
            return {self.reduce.out_field: like.new_zeros(size, *like.shape[1:])}
        shapes = [(routes.buckets.sizes[bucket], routes.degrees[bucket]) for bucket in buckets]
        mail = self._mail(level, [nodes * degree for nodes, degree in shapes])
        results = []
        for number, (bucket, shape) in enumerate(zip(buckets, shapes, strict=True)):
            mailbox = {
                name: parts[number].reshape(shape + parts[number].shape[1:]) for name, parts in mail.items()
            }
            if built_in:
                reduction = REDUCTIONS[self.reduce.name][0]
                results.append({self.reduce.out_field: reduction(mailbox[self.reduce.msg_field])})
            else:
                data = self._node_columns(routes.buckets, bucket)
                results.append(self.reduce(NodeBatch(self.ntype, shape[0], data, mailbox)))
        return {name: self._joined(name, level, [result[name] for result in results]) for name in results[0]}

    def _mail(self, level: int, counts: list[int]) -> dict[str, list[Tensor]]:
        """The level's messages, in parts of these sizes: one for each bucket."""
        order, edges, mail = self.order, self._edge_batch(level), {}
        sent = messages(self.message, edges)
        passed_on = edges.are_passed_on(sent)
        for name, rows in sent.items():
            _check_rows(name, rows, len(edges), "edges")
            ready = passed_on and order.mail.is_identity(level, len(edges))
            mail[name] = cut(rows if ready else order.mail.take(level, rows), counts)
        if passed_on and order is self.routes.stock_order:  # Such a function cannot care about the order.
            self.order = self.routes.mailbox_order()
        return mail

    def _joined(self, name: str, level: int, parts: list[Tensor]) -> Tensor:
        """The buckets' results in the level's order. Nodes without messages get what DGL gives them."""
        rows = torch.cat(parts) if len(parts) > 1 else parts[0]
        places, size = self.routes.bucket_places, self.routes.nodes.sizes[level]
        _check_rows(name, rows, places.sizes[level], "nodes")
        if places.is_identity(level, size):
            return rows if self.apply is None else rows.clone()  # `apply` may work in place.
        shape = size, *rows.shape[1:]
        if isinstance(self.reduce, SimpleReduceFunction):
            blank = rows.new_full(shape, REDUCTIONS[self.reduce.name][1])
        else:
            initializer = self.node_frame.get_initializer(name) or dgl.init.zero_initializer
            blank = initializer(shape, rows.dtype, rows.device, slice(0, size))
        return blank.index_copy(0, places.part(level, rows.device), rows)

    def _edge_batch(self, level: int) -> EdgeBatch:
        src = Columns(self.node_names, partial(self._received, level))
        data = Columns(self.edge_names, partial(self._initial, self.edge_frame, self.order.ids, level))
        dst = self._node_columns(self.order.targets, level)
        return EdgeBatch(self.etype, self.order.ids.sizes[level], src, data, dst)

    def _node_columns(self, rows: Rows, part: int) -> Columns:
        return Columns(self.node_names, partial(self._initial, self.node_frame, rows, part))

    def _initial(self, frame: Data, rows: Rows, part: int, name: str) -> Tensor:
        """These rows as the graph holds them, which is right for all nodes that have not had their turn."""
        if name == dgl.NID:  # `dgl.EID` is the same name.
            return rows.part(part, self.device).to(self.idtype, copy=True)
        if part not in self.dealt.get((name, rows), ()):
            with self.grad_mode():
                self.dealt[name, rows] = rows.deal(frame[name], part)
        return self.dealt[name, rows].pop(part)

    def _received(self, level: int, name: str) -> Tensor:
        """A column at the sources of the level's edges."""
        routes = self.routes
        if name == dgl.NID or name not in self.written or not routes.parcels_to[level]:
            return self._initial(self.node_frame, self.order.sources, level, name)
        parcels = [self._parcel(name, parcel) for parcel in routes.parcels_to[level]]
        rows = torch.cat(parcels) if len(parcels) > 1 else parcels[0]
        incoming = self.order.incoming
        return rows if incoming.is_identity(level, rows.shape[0]) else incoming.take(level, rows)

    def _parcel(self, name: str, parcel: int) -> Tensor:
        routes, sender = self.routes, self.routes.senders[parcel]
        if sender not in self.written[name]:
            return self._initial(self.node_frame, routes.parcels, parcel, name)
        if (name, parcel) not in self.in_transit:
            parcels = routes.parcels_from[sender]
            if len(parcels) == 1:
                return routes.outgoing.take(sender, self.written[name][sender])
            with self.grad_mode():
                rows = routes.outgoing.take(sender, self.written[name][sender])
                parts = cut(rows, [routes.parcels.sizes[number] for number in parcels])
            self.in_transit.update(
                ((name, number), part) for number, part in zip(parcels, parts, strict=True)
            )
        return self.in_transit.pop((name, parcel))

    def _write(self, name: str, level: int, rows: Tensor) -> None:
        _check_rows(name, rows, self.routes.nodes.sizes[level], "nodes")
        if name not in self.node_frame:
            self.node_frame.add_column(name, infer_scheme(rows), rows.device)
            self.node_names[name] = None
        if (rows.shape[1:], rows.dtype) != (scheme := self.node_frame._columns[name].scheme):
            raise dgl.DGLError(f"the feature {name!r} has {scheme}, but was given {infer_scheme(rows)}")
        # A result without a history may be a buffer that the function fills again at the next level.
        self.written.setdefault(name, {})[level] = rows if rows.grad_fn else rows.clone()

    def _store(self) -> None:
        for name, parts in self.written.items():
            with self.grad_mode():
                rows = torch.cat(list(parts.values()))
                self.node_frame.update_row(self.routes.nodes.parts(list(parts), rows.device), {name: rows})
        self.written, self.dealt, self.in_transit = {}, {}, {}


def _check_rows(name: str, rows: Tensor, count: int, kind: str) -> None:
    if rows.shape[:1] != (count,):
        raise dgl.DGLError(f"a function returned {name!r} with shape {tuple(rows.shape)} for {count} {kind}")
