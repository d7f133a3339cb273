"""The device that the GPU tests use."""

from contextlib import contextmanager

import torch

CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
# Where reading a result back is an error: see `never_waiting`.
DISTANT = "cuda" if CUDA else "meta"
VARIABLE = "DGL_TREELSTM_BACKEND"


@contextmanager
def never_waiting():
    """Fail if the host waits for the GPU. The meta device fails by itself, since it holds no numbers."""
    if CUDA:
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if CUDA:
            torch.cuda.set_sync_debug_mode("default")
