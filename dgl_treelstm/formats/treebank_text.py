"""What treebanks put between and inside their brackets: markup, numbers, headers and backslashes."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

_LONGEST_HELD = 100_000
_UP_TO_LAST_TREE = re.compile(r"(?s).*\n(?=\S)")
_TREE_START = re.compile(r"(?<=\n)(?=\S)")
_NUMBER = r"^[ ]*(?P<number>[0-9][0-9.:_-]*)\t+(?=[ ]*\()"
_HEADER = r"^\*x\*.*"  # Treebank-3's copyright box, which has a (C) in it.
_ELEMENT = r"<(?P<element>\w+)[^<>\n]*>(?![ \t]*\([^\s()]*[\s(])[^<>\n]*</(?P=element)>"
_TAG = r"<[/!?]?[A-Za-z-][^<>\n]*>"
_NO_TREE = re.compile("|".join([_NUMBER, _HEADER, _ELEMENT, _TAG]), re.MULTILINE)
_NUMBERED_LINE = re.compile(r"\n[ ]*[0-9]")
_LONE_WORD = re.compile(r"^[ \t]*([^\s()]+)[ \t]*$", re.MULTILINE)
_SENTENCE_TAG = re.compile(
    r"""<(?:s|su|seg|segment)\s(?:[^<>]*\s)?id\s*=\s*["']?([^\s"'>]+)""", re.IGNORECASE
)


class TreebankText:
    """A file's text with nothing left between its trees, on the same lines, and the names that stood there.

    Args:
        blocks: the text.
        lone_words: a word alone on its line is a sentence, as SNLI writes those of one word.
    """

    def __init__(self, blocks: Iterable[str], lone_words: bool = False) -> None:
        self._blocks, self._lone_words = blocks, lone_words
        self._names: deque[tuple[int, str]] = deque()
        self._depth, self._line = 0, 1
        self.had_markup = False

    def __iter__(self) -> Iterator[str]:
        for text in _whole_trees(self._blocks):
            if "\\(" in text or "\\)" in text:
                text = self._with_our_escapes(text)
            if "<" in text or "*x*" in text or ("\t" in text and _NUMBERED_LINE.search("\n" + text)):
                text = self._between_trees(text, _NO_TREE)
            if self._lone_words:
                text = self._between_trees(text, _LONE_WORD)
            self._depth += _depth_change(text)
            self._line += text.count("\n")
            yield text

    def name_at(self, line: int) -> str | None:
        """The name of the tree that starts on this line. Trees must ask in order."""
        name = None
        while self._names and self._names[0][0] <= line:
            at, name = self._names.popleft()
            if at == line:
                break
        return name

    def _with_our_escapes(self, text: str) -> str:
        r"""NLTK's `\)` is part of a word, unless the tree needs it to close: then the word ends in `\`."""
        trees, depth = _TREE_START.split(text.replace("\\(", r"\u{28}")), self._depth
        for number, tree in enumerate(trees):
            if depth + _depth_change(tree):
                trees[number] = tree.replace("\\)", r"\u{29}")
            depth += _depth_change(trees[number])
        return "".join(trees)

    def _between_trees(self, text: str, pattern: re.Pattern[str]) -> str:
        """The text with what the pattern finds outside all brackets replaced."""
        parts, depth, line = list[str](), self._depth, self._line
        copied = counted = start = 0
        while match := pattern.search(text, start):
            passed = text[counted : match.start()]
            depth, line = depth + _depth_change(passed), line + passed.count("\n")
            counted, start = match.start(), match.start() + 1
            if depth == 0:
                parts += [text[copied:counted], self._replacement(match, line)]
                copied = counted = start = match.end()
        return "".join([*parts, text[copied:]])

    def _replacement(self, match: re.Match[str], line: int) -> str:
        if match.re is _LONE_WORD:
            return f"({match[1]})"
        if match["number"]:
            self._names.append((line, match["number"]))
        elif match[0].startswith("<"):
            self.had_markup = True
            sentence = None if match["element"] else _SENTENCE_TAG.match(match[0])
            if sentence:
                self._names.append((line, sentence[1]))
        return " "


def _depth_change(text: str) -> int:
    return text.count("(") - text.count(")")


def _whole_trees(blocks: Iterable[str]) -> Iterator[str]:
    """The same text, cut where a line starts at the margin, as a tree's first line does."""
    held = ""
    for block in blocks:
        end = 0
        if match := _UP_TO_LAST_TREE.match(held):
            end = match.end()
        elif len(held) > _LONGEST_HELD:
            end = held.rfind("\n") + 1 or len(held) - held.endswith("\\")
        if end:
            yield held[:end]
        held = held[end:] + block
    yield held
