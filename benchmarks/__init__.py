"""The timing report. Run `python benchmarks/report.py --help`."""

import dgl_treelstm  # noqa: F401  DGL 2.1 imports only after this.
