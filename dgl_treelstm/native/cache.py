"""Keep compiled kernels on disk, for as long as the package's source stays the same.

numba's own cache watches only a kernel's own file, though the machine code includes all that it calls. It
also ignores a folder that it cannot write to.
"""

import hashlib
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from .. import __version__

_PACKAGE = Path(__file__).parent.parent


def _source_digest() -> bytes:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*.py")):
        with suppress(FileNotFoundError):  # An editor's lock is a broken link.
            digest.update(path.read_bytes())
    return digest.digest()


# Read on import, so that an upgrade under a running process cannot vouch for that process's kernels.
SOURCE_DIGEST = _source_digest()


class KernelCache(NullCache):
    """One kernel's machine code: a file for each signature and processor, headed by the source's digest."""

    def __init__(self, function: Any) -> None:
        self.name = f"{function.__module__}.{function.__name__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(signature, context)
        for folder in _folders():
            # A missing or damaged file is compiled again.
            with suppress(OSError, EOFError, pickle.UnpicklingError), open(folder / name, "rb") as file:
                if file.read(len(SOURCE_DIGEST)) == SOURCE_DIGEST:
                    return CompileResult._rebuild(context, *pickle.load(file))
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if (folder := _writable_folder()) is None or compiled.library.has_dynamic_globals:
            return
        unfinished = folder / f"{uuid.uuid4().hex}.part"
        try:
            unfinished.write_bytes(SOURCE_DIGEST + dumps(compiled._reduce()))
            unfinished.replace(folder / self._file_name(signature, compiled.target_context))
        except OSError:  # A full disk only costs the next process a compilation.
            unfinished.unlink(missing_ok=True)

    def _file_name(self, signature: Any, context: Any) -> str:
        target = signature, context.codegen().magic_tuple(), numba.__version__, sys.implementation.cache_tag
        return f"{self.name}-{hashlib.sha256(repr(target).encode()).hexdigest()[:16]}.nbc"


def _folders() -> list[Path]:
    """Where kernels may lie, in the order of preference."""
    own = f"dgl_treelstm-{__version__}"
    chosen = [Path(numba.config.CACHE_DIR, own)] if numba.config.CACHE_DIR else []
    return [*chosen, _PACKAGE / "__pycache__", Path(user_cache_dir("numba", False), own)]


def _writable_folder() -> Path | None:
    for folder in _folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@cache
def _announce_compilation() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        kept = "Later runs reuse them" if _writable_folder() else "To keep them, set NUMBA_CACHE_DIR"
        print(f"Compiling kernels for this processor, which takes some seconds. {kept}.", file=sys.stderr)
