"""A few characters, in families that share a radical or a sound, and a made-up font."""

import random

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

from dgl_treelstm.formats.ids import expand_all

PARTS = {"林": "⿰木木", "森": "⿱木林", "咠": "⿱口耳", "五": "⿱一㇯五一", "吾": "⿱五口", "寺": "⿱土寸"}
PARTS |= {"青": "⿱龶月", "胃": "⿱田月", "每": "⿱𠂉母"} | {atom: atom for atom in "木口耳氵言日"}
FAMILIES = {"氵": "浯洔清渭海淋", "言": "語詩請謂誨諃", "日": "晤時晴𣉌晦晽", "口": "唔𠱾啨喟𠳨啉"}
for radical, characters in FAMILIES.items():
    PARTS |= {name: f"⿰{radical}{sound}" for name, sound in zip(characters, "吾寺青胃每林", strict=True)}
GLYPHS = list(expand_all(PARTS))


def write_ids(path, parts):
    lines = (f"U+{ord(name):X}\t{name}\t^{sequence}$(G)\n" for name, sequence in parts.items())
    path.write_text("".join(lines), encoding="utf-8")


def random_strokes(seed):
    """Five bars, each upright or level, as (left, bottom, width, height) in an em of 1,000."""
    rng = random.Random(seed)
    starts = [(rng.randrange(50, 450), rng.randrange(50, 900), rng.random() < 0.5) for _ in range(5)]
    return [
        (along, across, 500, 50) if level else (across, along, 50, 500) for along, across, level in starts
    ]


def write_font(path, strokes):
    """A font that draws each character with its bars, and any other as a box."""
    box = [(100, 0, 800, 50), (100, 750, 800, 50), (100, 0, 50, 800), (850, 0, 50, 800)]
    names, glyphs = {ord(character): f"u{ord(character):X}" for character in strokes}, {}
    for name, bars in zip([".notdef", *names.values()], [box, *strokes.values()], strict=True):
        pen = TTGlyphPen(None)
        for left, bottom, width, height in bars:
            pen.moveTo((left, bottom))
            for corner in (left, bottom + height), (left + width, bottom + height), (left + width, bottom):
                pen.lineTo(corner)
            pen.closePath()
        glyphs[name] = pen.glyph()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(list(glyphs))
    builder.setupCharacterMap(names)
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 50)))
    builder.setupHorizontalHeader(ascent=900, descent=-100)
    builder.setupNameTable({"familyName": "Bars", "styleName": "Regular"})
    builder.setupPost()
    builder.save(path)
    return path
