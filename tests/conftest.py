import pytest
import torch
from hypothesis import settings

import dgl_treelstm  # noqa: F401  DGL 2.1 imports only after this.

# A script that replaces Triton's driver, which the search for doctests must not import.
collect_ignore = ["fused/stand_in_gpu.py"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
