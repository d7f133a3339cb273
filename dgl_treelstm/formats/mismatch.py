"""Tell the user when a file that failed to read seems to be in another format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..streams import MissingPathError, reading

_FIRST_LINES = {
    "ids": r"(U[+-][0-9A-F]+\s+)?\S+\s+\^?[⿰-⿿㇯〾]|U[+-][0-9A-F]+\s",
    "conllu": r"[0-9.-]+(\t[^\t]*){7}",
    "brackets": r"\(",
    "jsonl": r"\{",
    "xml": r"<[?!\w]",
    "inex": r"[^\s(:]+:[^\s(]+\(|[^\s(]+\(.*\$\)",
    "python": r"(import|from|def|class|async) \w|\"\"\"",
}


@contextmanager
def suggesting_format(file: Path, expected: str) -> Iterator[None]:
    """Add to a reader's error what the file looks like, if that is not what was expected."""
    try:
        yield
    except MissingPathError:
        raise
    except ValueError as error:
        line = _first_line(file)
        seen = next((name for name, start in _FIRST_LINES.items() if re.match(start, line)), None)
        if seen == expected:
            raise
        advice = (
            f"The file looks like {seen}, not {expected}: pass --format {seen}"
            if seen
            else f"If the file is not in the {expected} format, pass --format"
        )
        raise ValueError(f"{error}. {advice} (format= in Python)") from None


def _first_line(file: Path) -> str:
    if file.is_file():  # A pipe cannot be read again.
        with suppress(ValueError), reading(file) as stream:
            for line in stream.read(65_536).decode("utf-8-sig", "replace").splitlines():
                if (line := line.strip()) and not line.startswith(("#", ";")):
                    return line[:500]
    return ""
