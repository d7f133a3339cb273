"""The equations, one node at a time. This shares no code with the layers: it reads `equation_weights()`."""

import torch


def finish(a, incoming):
    """(h, c) from the pre-activations of i, o and r, and (a_f, c) for each incoming memory."""
    c = torch.sigmoid(a["i"]) * torch.tanh(a["r"]) + sum(torch.sigmoid(a_f) * c_k for a_f, c_k in incoming)
    return torch.sigmoid(a["o"]) * torch.tanh(c), c


def child_sum(w, x, children):
    total = sum((h for _, h, _ in children), torch.zeros_like(w["b_i"]))
    a = {g: w[f"W_{g}"] @ x + w[f"U_{g}"] @ total + w[f"b_{g}"] for g in "ior"}
    return finish(a, [(w["W_f"] @ x + w["U_f"] @ h + w["b_f"], c) for _, h, c in children])


def nary(w, x, children):
    h_at, c_at = {}, {}
    for position, h, c in children:
        slot = min(position, len(w["U_i"]) - 1)
        h_at[slot], c_at[slot] = h_at.get(slot, 0) + h, c_at.get(slot, 0) + c

    def pre_activation(g, u):
        return w[f"W_{g}"] @ x + sum(u[slot] @ h for slot, h in h_at.items()) + w[f"b_{g}"]

    a = {g: pre_activation(g, w[f"U_{g}"]) for g in "ior"}
    return finish(a, [(pre_activation("f", w["U_f"][slot]), c) for slot, c in c_at.items()])


def cross(w, x, children):
    def lstm(prefix, x, h, c):
        a = {g: w[f"{prefix}W_{g}"] @ x + w[f"{prefix}U_{g}"] @ h + w[f"{prefix}b_{g}"] for g in "iorf"}
        return finish(a, [(a["f"], c)])

    state = w["start_h"], w["start_c"]
    for _, h, _ in sorted(children, key=lambda child: child[0]):
        state = lstm("sibling_", h, *state)
    return lstm("", x, *state)


def run(equation, weights, edges, feat, positions=None):
    """(h, c) for all nodes, given (source, target) pairs in edge order."""
    incoming = [[] for _ in feat]
    for edge, (source, target) in enumerate(edges):
        incoming[target].append((len(incoming[target]) if positions is None else positions[edge], source))
    known = {}

    def state(node):
        if node not in known:
            children = [(position, *state(source)) for position, source in incoming[node]]
            known[node] = equation(weights, feat[node], children)
        return known[node]

    return tuple(torch.stack(column) for column in zip(*map(state, range(len(feat))), strict=True))
