"""How characters look in a font: where their strokes run in which direction, and how much stroke there is."""

import os
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from sklearn.preprocessing import normalize

from ...streams import PathLike, excerpt
from .structure import bumps

_PIXELS, _GRID, _BLUR = 64, 8, 4.5
_DIRECTIONS = 4
_COMPONENTS = 64  # of the edge map, which keep over 90% of its variance
_INK_SHARE, _INK_STEP = 0.36, 0.21
_DRAWN_AT_ONCE = 64
_FIRST_IDEOGRAPH, _NONCHARACTER = "\u2e80", "\U0010ffff"
_ADVICE = "give a .ttf, .otf or .ttc file with Chinese characters, such as BabelStone Han"


class Font:
    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"font must be a path, not {excerpt(path)}: {_ADVICE}")
        if not os.path.isfile(path):
            raise ValueError(f"there is no font file {path}: {_ADVICE}")
        self.path = path
        try:
            self._face = ImageFont.FreeTypeFont(str(path), _PIXELS - 2, layout_engine=ImageFont.Layout.BASIC)
        except OSError as error:
            raise ValueError(f"{path} is not a font with outlines ({error}): {_ADVICE}") from None
        self._box = self._picture(_NONCHARACTER)

    def check_draws(self, names: Iterable[str | None]) -> None:
        if all(self.draw(name) is None for name in names):
            raise ValueError(f"{self.path} has no ideographs, or none that name these trees: {_ADVICE}")

    def draw(self, name: str | None) -> np.ndarray | None:
        """A character's grey levels, or None if the font would show a box or nothing."""
        if not isinstance(name, str) or len(name) != 1 or name < _FIRST_IDEOGRAPH:
            return None
        picture = self._picture(name)
        return picture if picture.any() and not np.array_equal(picture, self._box) else None

    def _picture(self, character: str) -> np.ndarray:
        # Fonts disagree on the baseline, so the ink itself is centred.
        canvas = Image.new("L", (2 * _PIXELS, 2 * _PIXELS))
        try:
            ImageDraw.Draw(canvas).text((_PIXELS, _PIXELS), character, 255, self._face, anchor="mm")
        except OSError as error:
            raise ValueError(f"{self.path} is damaged at {character!r} ({error}): {_ADVICE}") from None
        left, top, right, bottom = canvas.getbbox() or (0, 0, 0, 0)
        x, y = (left + right - _PIXELS) // 2, (top + bottom - _PIXELS) // 2
        return np.asarray(canvas.crop((x, y, x + _PIXELS, y + _PIXELS)))


def shapes(font: Font, names: Sequence[str | None], typical: np.ndarray) -> np.ndarray:
    """A row of length 1 for each character, or of zeros if the font lacks it.

    Shapes are told apart by how they differ from the mean of the `typical` ones, a mask.
    """
    maps = np.zeros((len(names), _DIRECTIONS * _GRID**2), np.float32)
    for first in range(0, len(names), _DRAWN_AT_ONCE):
        drawn = enumerate(map(font.draw, names[first : first + _DRAWN_AT_ONCE]), first)
        if pictures := {row: picture for row, picture in drawn if picture is not None}:
            maps[list(pictures)] = _edge_maps(np.stack(list(pictures.values())))
    is_drawn = maps.any(1)
    if not is_drawn.any():
        return maps[:, :1]
    maps, typical = maps[is_drawn], typical[is_drawn]
    ink = normalize(bumps(np.log(maps.sum(1)) / _INK_STEP))
    # The root keeps a few long strokes from drowning the short ones.
    maps = normalize(np.sqrt(maps))
    sample = typical | (typical.sum() < _COMPONENTS)
    maps -= maps[sample].mean(0)
    edges = normalize(maps @ principal_axes(maps[sample], _COMPONENTS))
    table = np.zeros((len(names), edges.shape[1] + ink.shape[1]), np.float32)
    table[is_drawn] = normalize(np.hstack(((1 - _INK_SHARE) ** 0.5 * edges, _INK_SHARE**0.5 * ink)))
    return table


def principal_axes(table: np.ndarray, count: int) -> np.ndarray:
    """As columns, at most `count` directions that keep most of the rows' products."""
    return np.linalg.eigh(table.T @ table)[1][:, ::-1][:, :count]


def _edge_maps(pictures: np.ndarray) -> np.ndarray:
    """The strength of the edges in four directions, blurred and sampled on a grid."""
    down, across = np.gradient(pictures.astype(np.float32) / 255, axis=(1, 2))
    # An edge is shared between the nearest axis and the nearest diagonal.
    shared, rising = np.minimum(abs(down), abs(across)), down * across > 0
    slanted = 2**0.5 * shared
    edges = np.stack((abs(down) - shared, abs(across) - shared, slanted * rising, slanted * ~rising), 1)
    centres = (np.arange(_GRID) + 0.5) * _PIXELS / _GRID - 0.5
    blur = np.exp(-0.5 * ((np.arange(_PIXELS) - centres[:, None]) / _BLUR) ** 2).astype(np.float32)
    return (blur @ edges @ blur.T).reshape(len(pictures), -1)
