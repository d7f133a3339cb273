"""A few characters, in families that share a radical or a sound."""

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
