"""Replace a file in one step, so that a crash leaves the old one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


def is_written_through(path: str | os.PathLike[str]) -> bool:
    """Whether this is a pipe, a device or an open descriptor, which must be written to and not replaced."""
    is_descriptor = os.path.abspath(path).startswith(
        ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
    )
    return os.path.exists(path) and (is_descriptor or not os.path.isfile(path))


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block ends without an error."""
    if os.path.isdir(path):
        raise ValueError(f"cannot write {path}: it is a folder. Name a file")
    if is_written_through(path):
        yield Path(path)
        return
    final = Path(os.path.realpath(path))
    temporary = final.with_name(f".{final.name[:40]}.{uuid4().hex[:8]}.tmp")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise ValueError(
            f"cannot write {path}: {error.strerror}. Choose a folder that exists and can be written to"
        ) from None
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, temporary)
        os.replace(temporary, final)
    finally:
        temporary.unlink(missing_ok=True)
