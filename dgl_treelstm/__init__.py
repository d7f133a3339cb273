"""Fast top-down, Child-Sum, N-ary and Cross Tree-LSTMs on DGL."""

import lazy_loader

from .dgl_setup import prepare_dgl

__version__ = "0.2.0"

prepare_dgl()

# The names in __init__.pyi load on first use, so that `--help` and the readers do not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
