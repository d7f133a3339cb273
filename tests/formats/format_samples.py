"""A small file in each format with the trees that it holds, and a way to read text as a file."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from dgl_treelstm import Tree, read_trees, write_trees

SAMPLES = {
    "brackets": (
        "(NP (DT the)\n  (NN café))\n(X y)\n",
        [Tree([-1, 0, 1, 0, 3], ["NP", "DT", "the", "NN", "café"]), Tree([-1, 0], "Xy")],
    ),
    "unlabelled": ("( ( le café ) fume )\n", [Tree([-1, 0, 1, 1, 0], ["", "", "le", "café", "fume"])]),
    "json": ('{"name": "é",\n "children": [{"name": "b"}]}\n', [Tree([-1, 0], "éb")]),
    "html": ("<p>café\n<br>x\n", [Tree([-1, 0, 0, 2, 3], ["html", "head", "body", "p", "br"])]),
    "inex": ("3:a(é($) c(d($)))\n4:e($)\n", [Tree([-1, 0, 0, 2], "aécd"), Tree([-1], "e")]),
    "conllu": (
        "# sent_id = s1\n1\tle\tle\tDET\tD\t_\t2\tdet\t_\t_\n2\tcafé\tcafé\tNOUN\tN\t_\t0\troot\t_\t_\n\n"
        "1\toui\toui\t_\t_\t_\t0\troot\t_\t_\n\n",
        [Tree([1, -1], ["le", "café"]), Tree([-1], ["oui"])],
    ),
    "jsonl": (
        '{"parents": [1, null], "labels": ["é", 2], "target": 1}\n{"tree": "(X y)"}\n',
        [Tree([1, -1], "é2"), Tree([-1, 0], "Xy")],
    ),
    "xml": ("<a>\n<é>text</é>\n<c k='v'/></a>\n", [Tree([-1, 0, 0], "aéc")]),
    "python": ("def é():\n    pass\n", [Tree([-1, 0, 1, 1], ["Module", "FunctionDef", "arguments", "Pass"])]),
    "ids": (
        "U+6797\t林\t^⿰木木$(GJ)\nU+68EE\t森\t^⿱木林$(GJ)\n",
        [Tree([-1, 0, 0], "⿰木木"), Tree([-1, 0, 0, 2, 2], "⿱木⿰木木")],
    ),
}


def make_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def read(content, format, **options):
    with TemporaryDirectory() as folder:
        path = Path(folder, "sample")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trees(path, format, **options)


def written(trees, format, **options):
    stream = io.StringIO()
    write_trees(trees, stream, format, **options)
    return stream.getvalue()
