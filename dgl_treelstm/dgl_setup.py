"""Make `import dgl` work, without importing it or torch."""

import os
import sys
from importlib import metadata, util
from pathlib import Path
from types import ModuleType


def prepare_dgl() -> None:
    """Choose DGL's torch back end, and stand in for a `dgl.graphbolt` that cannot load."""
    os.environ.setdefault("DGLBACKEND", "pytorch")
    spec = None if "dgl" in sys.modules else util.find_spec("dgl")
    if spec is None or spec.origin is None:
        return
    graphbolt = Path(spec.origin).parent / "graphbolt"
    # DGL 2 ships one native library per torch release, and refuses to import without the match.
    built_for = [library.stem.rpartition("_")[2] for library in graphbolt.glob("*graphbolt_pytorch_*")]
    if built_for and metadata.version("torch").partition("+")[0] not in built_for:
        sys.modules.setdefault("dgl.graphbolt", ModuleType("dgl.graphbolt"))
