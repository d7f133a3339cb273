"""Ideographic description sequences, as BabelStone, cjkvi and CHISE write them: 森 is ⿱木林."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache, partial
from itertools import takewhile
from sys import intern

from ..streams import PathLike, excerpt, lines
from ..trees.source import Source
from ..trees.tree import Tree, parsed_tree
from .files import read_files
from .nesting import MAX_LABEL

MAX_EXPANSION = 10_000
ARITY = {
    **dict.fromkeys("⿾⿿", 1),
    **dict.fromkeys("⿰⿱⿴⿵⿶⿷⿸⿹⿺⿻⿼⿽㇯", 2),
    **dict.fromkeys("⿲⿳", 3),
}
REGIONS = (*"GHMTJKPVUSBAOXZ", "UCS2003")

_TOKEN = re.compile(r"&[^\s&;]+;|\?|\{[0-9]+\}|[^\s!-/:-@\[-`{-~][\ufe00-\ufe0f\U000e0100-\U000e01ef]?")
_FORM = re.compile(r"\^?([^$\[]*)\$?(?:\(([\w\[\]]*)\)|\[(\w*)\])?")
_REGION = re.compile(r"\[[A-Z]\]|UCS2003|[A-Z]")
_CODE = re.compile(r"U[+-][0-9A-Fa-f]+|[A-Za-z][A-Za-z+._-]*[0-9][\w+.'\"-]*|[A-Z][\w+.-]*[0-9A-F]", re.ASCII)
_OPERATOR_ENTITY = re.compile(
    r"&[\w-]+\+(2FF[0-9A-F]|31EF);"
)  # CHISE's variant of an operator: &U-i001+2FF1;
_APPARENT = "@apparent="
_UNKNOWN = ("？", "?")
_VARIATION_MARK = "〾"

_PartsOf = Callable[[str], list[str] | None]


@lru_cache(maxsize=65_536)
def arity(token: str) -> int:
    """How many parts an operator takes, or 0 for a component."""
    entity = _OPERATOR_ENTITY.fullmatch(token)
    return ARITY.get(chr(int(entity[1], 16)) if entity else token, 0)


def parse_ids(sequence: str, parts: Mapping[str, str] | None = None) -> Tree:
    """The tree of one sequence. A component that `parts` has a sequence for is expanded, to the end.

    >>> parse_ids("⿱木林", {"林": "⿰木木"}).labels
    ['⿱', '木', '⿰', '木', '木']
    """
    return _expand(sequence, _tokens(_bare(sequence.strip())), cache(partial(_parts_of, parts or {})))


def to_sequence(tree: Tree) -> str:
    """The sequence that spells a tree."""
    return "".join(tree.labels[node] for node in tree.preorder())


def read_sequences(path: PathLike, *, encoding: str = "utf-8", region: str | None = None) -> dict[str, str]:
    """Each character's unexpanded sequence, from a file or a folder.

    Of several forms this takes the one for `region` (a source letter such as G or J), or else the first.
    """
    entries = _first_entries(read_files(path, "ids", encoding, {"region": region}))
    return {character: entry.labels[0] for character, entry in entries.items()}


def combine(found: Iterator[Tree]) -> Iterator[Tree]:
    """Expand what `read` found. Any line of any file may describe a component, so all are read first."""
    entries = _first_entries(found)
    trees = expand_all({character: entry.labels[0] for character, entry in entries.items()})
    for entry in entries.values():
        try:
            tree = next(trees)
        except ValueError as error:
            raise ValueError(f"{entry.source}: {error}") from None
        tree.source = entry.source
        yield tree


def _first_entries(found: Iterator[Tree]) -> dict[str, Tree]:
    entries: dict[str, Tree] = {}
    for entry in found:
        entries.setdefault(str(entry.name), entry)
    return entries


def expand_all(parts: Mapping[str, str]) -> Iterator[Tree]:
    """One fully expanded tree per character."""
    parts_of = cache(partial(_parts_of, parts))
    return (_expand(character, [character], parts_of) for character in parts)


def read(stream: io.BufferedReader, encoding: str, region: str | None = None) -> Iterator[Tree]:
    """For each line, one node that is named after the character and labelled with its sequence."""
    if region is not None and (region := region.upper()) not in REGIONS:
        raise ValueError(f"unknown region {region!r}: use one of {', '.join(REGIONS)}")
    for number, line in lines(stream, encoding):
        fields = line.split()
        if not fields or fields[0].startswith(("#", ";")):
            continue
        if has_code := _CODE.fullmatch(fields[0]):
            del fields[0]
        forms = list(takewhile(lambda field: field[0] not in "*@#;", fields[1:]))  # Notes follow the forms.
        # CHISE may give only the apparent structure, or none.
        forms = forms or [note.removeprefix(_APPARENT) for note in fields if note.startswith(_APPARENT)]
        forms = [form for form in forms if form] or (fields[:1] if has_code and "\t" in line else [])
        try:
            if not forms or not _TOKEN.fullmatch(fields[0]) or fields[0] in ARITY:
                raise ValueError(f"cannot read {excerpt(line)}. Write a code, a character and its sequence")
            sequence = _bare(_form_for(region, forms))
            _tokens(sequence)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
        entry = parsed_tree([-1], [sequence], {}, Source("ids", None, number))
        entry.name = fields[0]
        yield entry


def _form_for(region: str | None, forms: list[str]) -> str:
    if region and len(forms) > 1:
        # BabelStone's [J] is a form that the region has only as a component, so a plain J comes first.
        for wanted in (region, f"[{region}]"):
            for form in forms:
                if (match := _FORM.fullmatch(form)) and wanted in _REGION.findall(match[2] or match[3] or ""):
                    return form
    return forms[0]


def _bare(form: str) -> str:
    match = _FORM.fullmatch(form)
    return match[1] if match else form


def _tokens(sequence: str) -> list[str]:
    """The operators and components of a sequence, checked to make exactly one tree."""
    text = "".join(sequence.split()).replace(_VARIATION_MARK, "")
    if len(text) > MAX_LABEL:
        raise _too_large(sequence)
    tokens = list(map(intern, _TOKEN.findall(text)))
    missing = 1
    for token in tokens:
        if not missing:
            raise ValueError(
                f"{excerpt(sequence)} has parts left over. Put an operator such as ⿰ before each pair"
            )
        missing += arity(token) - 1
    if sum(map(len, tokens)) != len(text):
        stray = _TOKEN.sub("", text)[0]
        raise ValueError(f"{excerpt(sequence)} has a stray {stray!r}. Use only operators and components")
    if missing:
        raise ValueError(f"{excerpt(sequence)} lacks {missing} of its components. Complete it, as in ⿰日月")
    return tokens


def _parts_of(parts: Mapping[str, str], component: str) -> list[str] | None:
    # A character that cannot be described says more as itself than as a question mark.
    if arity(component) or (sequence := parts.get(component, component)) in (component, *_UNKNOWN):
        return None
    return _tokens(sequence)


def _expand(name: str, tokens: list[str], parts_of: _PartsOf) -> Tree:
    parents: list[int] = []
    labels: list[str] = []
    vacancies = [-1]
    # The components being expanded, outermost first. One that is met inside itself stays a leaf.
    expanding = {"": iter(tokens)}
    expansions = 0
    while expanding:
        for token in next(reversed(expanding.values())):
            if (inner := parts_of(token)) and token not in expanding:
                expanding[token] = iter(inner)
                expansions += 1
                break
            parents.append(vacancies.pop())
            vacancies += [len(labels)] * arity(token)
            labels.append(token)
        else:
            expanding.popitem()
        if len(labels) > MAX_EXPANSION or expansions > MAX_EXPANSION:
            raise _too_large(name)
    tree = parsed_tree(parents, labels, {}, None)
    tree.name = name
    return tree


def _too_large(name: str) -> ValueError:
    return ValueError(
        f"{excerpt(name)} expands past the limit of {MAX_EXPANSION:,} nodes. Simplify its components"
    )
