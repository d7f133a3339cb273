"""Make `import dgl` work, without importing it or torch."""

import os
import sys
from importlib import metadata, util
from pathlib import Path
from types import ModuleType


class _MissingDgl:
    """The last of Python's module finders, which says how to get DGL."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "dgl":
            command = f"{sys.executable} -m dgl_treelstm.install_dgl"
            raise ModuleNotFoundError(f"DGL is not installed. Add it with: {command}", name=name)


def prepare_dgl() -> None:
    """Choose DGL's torch back end, and stand in for a `dgl.graphbolt` that cannot load."""
    os.environ.setdefault("DGLBACKEND", "pytorch")
    if "dgl" in sys.modules:
        return
    if (spec := util.find_spec("dgl")) is None or spec.origin is None:
        sys.meta_path.append(_MissingDgl)  # No error yet: `--help` and the readers do without DGL.
        return
    graphbolt = Path(spec.origin).parent / "graphbolt"
    # DGL 2 ships one native library per torch release, and refuses to import without the match.
    built_for = [library.stem.rpartition("_")[2] for library in graphbolt.glob("*graphbolt_pytorch_*")]
    if built_for and metadata.version("torch").partition("+")[0] not in built_for:
        sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
