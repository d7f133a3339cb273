import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dgl_treelstm

CALLER = """
from .inner import value
from .native.jit import kernel

@kernel
def outer():
    return value()
"""
INNER = "from .native.jit import inlined\n\n@inlined\ndef value():\n    return {}\n"
PROGRAM = "from dgl_treelstm.caller import outer; print(outer(), len(outer.stats.cache_misses))"
# root may write anywhere, so the program refuses for itself.
READ_ONLY = """
import os, pathlib
def refuse(*args, **keywords): raise PermissionError
os.access = lambda *_: False
pathlib.Path.mkdir = pathlib.Path.write_bytes = refuse
"""


@pytest.fixture
def package(tmp_path):
    """A small copy of the package, with a kernel that calls one in another file."""
    source, copy = Path(dgl_treelstm.__file__).parent, tmp_path / "dgl_treelstm"
    shutil.copytree(source / "native", copy / "native", ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "__init__.py").write_text("__version__ = '1'")
    (copy / "caller.py").write_text(CALLER)
    (copy / "inner.py").write_text(INNER.format(1))
    return copy


def run(package, before="", stderr=None):
    """The kernel's result, and how often it was compiled."""
    environment = {"PYTHONDONTWRITEBYTECODE": "1", "HOME": str(package.parent)}
    command = [sys.executable, "-c", before + PROGRAM]
    return subprocess.check_output(
        command, cwd=package.parent, env=environment, stderr=stderr, text=True
    ).split()


def test_a_change_in_another_file_renews_a_kernel_and_a_read_only_cache_is_used(package):
    assert run(package) == ["1", "1"]
    assert run(package, READ_ONLY) == ["1", "0"]
    (package / "inner.py").write_text(INNER.format(2))
    assert run(package, READ_ONLY) == ["2", "1"]


def test_a_terminal_is_told_of_a_compilation_and_a_damaged_file_causes_one(package):
    with open(package.parent / "log", "w") as log:
        run(package, stderr=log)
    assert (package.parent / "log").read_text() == ""
    (cached,) = package.glob("__pycache__/*.nbc")
    cached.write_bytes(cached.read_bytes()[:200])
    screen, terminal = pty.openpty()
    assert run(package, stderr=terminal) == ["1", "1"]
    os.close(terminal)
    assert os.read(screen, 1000).startswith(b"Compiling kernels")
    os.close(screen)
