"""The `dgl-treelstm` command."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from .arguments import build_parser

_MODULES = {"demo": "demo", "train": "train", "evaluate": "apply", "predict": "apply"} | dict.fromkeys(
    ("similar", "export"), "glyph_commands"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # So that the output reads back, whatever the locale.
    try:
        module = import_module(f".{_MODULES[arguments.command]}", __name__)  # Only now does torch load.
        getattr(module, arguments.command)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, so Python must not try to flush to it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        hint = ": run the same command again to resume" if arguments.command == "train" else ""
        print(f"dgl-treelstm: interrupted{hint}", file=sys.stderr)
        return 130
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print(f"dgl-treelstm: error: {' '.join(str(error).splitlines()) or 'out of memory'}", file=sys.stderr)
        return 1
    return 0
