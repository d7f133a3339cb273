"""Which back end runs a pass of the fused engine."""

import os
from functools import cache
from typing import Any

import torch
from packaging.version import Version
from torch import Tensor

from ..checks import check_choice
from ..native.tiles import HAS_AVX2
from .numba_backend.backend import NumbaBackend, NumbaBlasBackend
from .passes import Passes
from .torch_backend.backend import TorchBackend

_VARIABLE = "DGL_TREELSTM_BACKEND"
_OLDEST_TRITON = "3.6"


def backend_for(weights: Tensor) -> type[Passes]:
    """The back end that suits this dtype and device, unless the environment asks for one that fits too."""
    if wanted := os.environ.get(_VARIABLE):
        check_choice(f"the environment variable {_VARIABLE}", wanted, ("torch", "triton"))
    if wanted == "triton" and _triton_fits(weights):
        from .triton_backend.backend import TritonBackend

        return TritonBackend
    if weights.dtype != torch.float32 or not weights.is_cpu or wanted == "torch":
        return TorchBackend
    return NumbaBackend if HAS_AVX2 else NumbaBlasBackend


def _triton_fits(weights: Tensor) -> bool:
    interpreted = _import_triton().knobs.runtime.interpret
    return (
        weights.dtype == torch.float32
        and (weights.is_cuda or interpreted)
        and not torch.are_deterministic_algorithms_enabled()  # The kernels add in no fixed order.
    )


def _import_triton() -> Any:
    needs = f"{_VARIABLE}=triton needs Triton {_OLDEST_TRITON} or later"
    repair = "pip install triton, or unset the variable"
    try:
        import triton
    except ImportError as error:
        raise ValueError(f"{needs}, which is not installed: {repair}") from error
    if _is_too_old(triton.__version__):
        raise ValueError(f"{needs}, not {triton.__version__}: upgrade torch, {repair}")
    return triton


@cache
def _is_too_old(version: str) -> bool:
    return Version(version) < Version(_OLDEST_TRITON)
