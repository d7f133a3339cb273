"""The page of neighbours and the map that glyphs.py draws."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, font_manager
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from dgl_treelstm import TreeEmbedder
from dgl_treelstm.tasks.embedder.characters import common_characters

QUERIES = "土己日未待森語働聞鳥"
NEIGHBOURS = 10
MAP_CELLS = 44


class Font(NamedTuple):
    path: Path
    characters: set[str]  # those of Unicode's basic block that it can draw

    def style(self, size: int, color: Any = "black") -> dict[str, Any]:
        return {"font": self.path, "size": size, "color": color, "ha": "center", "va": "center"}


def find_font(path: str | None) -> Font | None:
    """The font in this file, or else the installed one with most ideographs, if any has some."""
    fonts = []
    for file in [path] if path else sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError):
            codes = font_manager.get_font(file).get_charmap()
            fonts.append(Font(Path(file), {chr(code) for code in codes if 0x4E00 <= code <= 0x9FFF}))
    best = max((font for font in fonts if font.characters), key=lambda f: len(f.characters), default=None)
    if path and best is None:
        raise ValueError(f"{path} is not a font with Chinese characters: try BabelStone Han or Noto Sans CJK")
    return best


def draw_neighbours(model: TreeEmbedder, font: Font, path: Path) -> None:
    """A row for each query: its nearest common characters, each over its distance."""
    known = list(filter((font.characters & common_characters()).__contains__, model.index_.names))
    queries = list(dict.fromkeys([*filter(known.__contains__, QUERIES), *known]))[: len(QUERIES)]
    figure = Figure((0.6 * (NEIGHBOURS + 1.4), 0.62 * len(queries)))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.8, NEIGHBOURS + 0.6), ylim=(len(queries) - 0.35, -0.5))
    axes.set_axis_off()
    axes.axvline(0.4, color="lightgrey")
    for row, query in enumerate(queries):
        axes.text(-0.2, row, query, **font.style(24, "firebrick"))
        for column, neighbour in enumerate(model.similar(query, NEIGHBOURS, among=known), 1):
            axes.text(column, row, neighbour.name, **font.style(24))
            axes.text(column, row + 0.47, f"{neighbour.distance:.2f}", size=7, color="grey", ha="center")
    figure.savefig(path, dpi=110)


def draw_map(model: TreeEmbedder, characters: set[str], font: Font, path: Path) -> None:
    """A t-SNE map, coloured by each character's outermost operator. A crowded cell shows one character."""
    index = model.index_
    rows = [row for row, name in enumerate(index.names) if name in characters and name in font.characters]
    points = TSNE(perplexity=min(30, (len(rows) - 1) / 3), random_state=0).fit_transform(index.vectors[rows])
    cells = ((points - points.min(0)) / np.ptp(points, axis=0) * MAP_CELLS).round()
    figure = Figure((11, 11))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, MAP_CELLS + 1), ylim=(-1, MAP_CELLS + 1))
    axes.set_axis_off()
    for cell, row in dict(zip(map(tuple, cells), rows, strict=True)).items():
        color = colormaps["tab10"](ord(index.sequences[row][0]) % 10)
        axes.text(*cell, index.names[row], **font.style(16, color))
    figure.savefig(path, dpi=130)
