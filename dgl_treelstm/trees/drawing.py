"""Draw a tree, and what a model made of it, as SVG."""

import re
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np

from ..streams import PathLike, head_of, writing
from .tree import Tree

_FONT_SIZE = 14
_LINE_HEIGHT = 16
_EDGE_HEIGHT = 26
_GAP = 14
_MARGIN = 12

# Set on each element, since a style sheet would leak into the notebook that shows the drawing.
_STYLES = {
    "category": 'fill="#1f4e8c"',
    "word": 'fill="#111111"',
    "wrong": 'fill="#c62828" font-weight="bold"',
    "truth": 'fill="#2e7d32" font-style="italic"',
    "removed": 'fill="#aaaaaa"',
}
_NO_MATCH = "predicted is neither this tree relabelled nor this tree pruned: pass the matching pair"
_SVG_START = re.compile(rb"\s*(<\?xml|<!--|<!DOCTYPE svg|(?=<svg))(?s:.*?)<svg[\s>]")
_NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Drawing:
    """An SVG picture, which notebooks show inline."""

    svg: str = field(repr=False)

    def save(self, path: PathLike) -> None:
        if Path(path).suffix.lower() in (".png", ".pdf", ".jpg", ".jpeg"):
            raise ValueError(f"{path}: a drawing is SVG. End the name in .svg")
        with writing(path, "SVG", lambda path: bool(_SVG_START.match(head_of(path)))) as stream:
            stream.write(self.svg)

    def _repr_svg_(self) -> str:
        return self.svg


class _Line(NamedTuple):
    text: str
    style: str


def draw(tree: Tree, predicted: Tree | None = None, path: PathLike | None = None) -> Drawing:
    """Draw a tree, with its node targets under the labels.

    Args:
        tree: the tree, with its true labels.
        predicted: the tree relabelled or pruned. A wrong label is red, with the true one in green below it.
            Branches that were pruned are grey.
        path: where to save the drawing.
    """
    kept = None if predicted is None else _kept_nodes(tree, predicted)
    relabelled = predicted if predicted is not None and kept is None else tree
    inner = set() if tree.dependency else set(tree.parents)
    captions = [_caption(tree, relabelled, node, node in inner) for node in range(len(tree))]
    if kept is not None:
        for node in set(range(len(tree))).difference(kept):
            captions[node] = [_Line(line.text, "removed") for line in captions[node]]
    drawing = Drawing(_svg(tree, captions))
    if path is not None:
        drawing.save(path)
    return drawing


def _caption(tree: Tree, predicted: Tree, node: int, is_inner: bool) -> list[_Line]:
    label, guess = tree.labels[node], predicted.labels[node]
    target = tree.node_targets[node] if tree.node_targets else None
    guessed_target = predicted.node_targets[node] if predicted.node_targets else None
    if guess != label and target is None:
        return _compared(guess, label)
    if guessed_target is None and guess == label:
        return [_Line(label, "category" if is_inner else "word")]
    guess = guess if guessed_target is None else str(guessed_target)
    return [_Line(label, "word"), *_compared(guess, guess if target is None else str(target))]


def _compared(guess: str, truth: str) -> list[_Line]:
    return [_Line(guess, "category")] if guess == truth else [_Line(guess, "wrong"), _Line(truth, "truth")]


def _kept_nodes(tree: Tree, predicted: Tree) -> list[int] | None:
    """The nodes that a pruned tree keeps, or None for a relabelled tree."""
    numbers = predicted.node_targets
    if numbers and all(
        isinstance(number, int | np.integer) and 0 <= number < len(tree) for number in numbers
    ):
        kept = [int(number) for number in numbers]
        if len(set(kept)) == len(kept) and tree.with_words(kept) == predicted and kept == sorted(kept):
            return kept
    if predicted.parents == tree.parents:
        return None
    nodes = predicted.source.nodes if predicted.source else None
    if nodes and nodes[-1] < len(tree) and tree.with_words(nodes) == predicted:
        return nodes
    return _leftmost_words(tree, predicted) if tree.dependency else _leftmost_match(tree, predicted)


def _leftmost_words(tree: Tree, pruned: Tree) -> list[int]:
    words = enumerate(tree.labels)
    matched = [next((node for node, word in words if word == kept), -1) for kept in pruned.labels]
    if -1 in matched:
        raise ValueError(_NO_MATCH)
    return matched


def _leftmost_match(tree: Tree, pruned: Tree) -> list[int]:
    """Find a pruned tree in the whole one, by trying each node's children from left to right."""
    whole_children, pruned_children = tree.children(), pruned.children()
    matched: list[int] = []
    # A frame has the pruned siblings still to place, last first, their candidates, and where to undo to.
    frames = [([pruned.root], iter([tree.root]), 0)]
    while frames:
        unplaced, candidates, undo = frames[-1]
        if not unplaced:
            frames.pop()
            if not frames:
                return matched
            frames[-1][0].pop()
        elif (node := next(candidates, None)) is None:
            frames.pop()
            del matched[undo:]
        elif tree.labels[node] == pruned.labels[unplaced[-1]]:
            children = pruned_children[unplaced[-1]]
            if children or not whole_children[node]:
                frames.append((children[::-1], iter(whole_children[node]), len(matched)))
                matched.append(node)
    raise ValueError(_NO_MATCH)


def _width(line: _Line) -> float:
    return _FONT_SIZE * sum(1 if east_asian_width(character) in "WF" else 0.62 for character in line.text)


def _centres(tree: Tree, captions: list[list[_Line]]) -> tuple[list[float], float]:
    """Each node's x, and the whole width. A subtree gets a column of its own, so labels never overlap."""
    order, children = tree.preorder(), tree.children()
    own = [max(map(_width, caption)) + _GAP for caption in captions]
    spans = own.copy()
    for node in reversed(order):
        spans[node] = max(own[node], sum(spans[child] for child in children[node]))
    lefts = [0.0] * len(tree)
    for node in order:
        left = lefts[node] + (spans[node] - sum(spans[child] for child in children[node])) / 2
        for child in children[node]:
            lefts[child] = left
            left += spans[child]
    centres = [left + span / 2 for left, span in zip(lefts, spans, strict=True)]
    for node in reversed(order):
        if below := children[node]:
            middle = (centres[below[0]] + centres[below[-1]]) / 2
            centres[node] = min(
                max(middle, lefts[node] + own[node] / 2), lefts[node] + spans[node] - own[node] / 2
            )
    return [centre + _MARGIN for centre in centres], spans[tree.root] + 2 * _MARGIN


def _svg(tree: Tree, captions: list[list[_Line]]) -> str:
    centres, width = _centres(tree, captions)
    row_height = max(map(len, captions)) * _LINE_HEIGHT + _EDGE_HEIGHT
    tops, bottoms = [0] * len(tree), [0] * len(tree)
    elements = []
    for node in tree.preorder():
        parent, x = tree.parents[node], centres[node]
        tops[node] = _MARGIN if parent < 0 else tops[parent] + row_height
        bottoms[node] = tops[node] + len(captions[node]) * _LINE_HEIGHT + 2
        if parent >= 0:
            removed = captions[node][0].style == "removed"
            stroke = 'stroke="#cccccc" stroke-dasharray="3 3"' if removed else 'stroke="#666666"'
            elements.append(
                f'<line x1="{centres[parent]:.1f}" y1="{bottoms[parent]}" '
                f'x2="{x:.1f}" y2="{tops[node]}" {stroke}/>'
            )
        for row, line in enumerate(captions[node]):
            y = tops[node] + row * _LINE_HEIGHT + _FONT_SIZE - 1
            text = escape(_NOT_IN_XML.sub("\ufffd", line.text), quote=False)
            elements.append(
                f'<text x="{x:.1f}" y="{y}" class="{line.style}" {_STYLES[line.style]}>{text}</text>'
            )
    width, height = round(width), max(bottoms) + _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" '
            f'font-size="{_FONT_SIZE}" text-anchor="middle">',
            '<rect width="100%" height="100%" fill="white"/>',
            *elements,
            "</svg>\n",
        ]
    )
