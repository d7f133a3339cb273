"""Hand many arrays to a kernel for the price of one argument."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.experimental import structref

from .jit import fixed_types, kernel


@structref.register
class _BoxType(types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """A value in numba's own form, which kernels read as `box.value`. It keeps its arrays alive."""

    value: Any


structref.define_proxy(Box, _BoxType, ["value"])


@kernel
def _box(value: Any) -> Box:
    return Box(value)


def boxer() -> Callable[[Any], Box]:
    """A function that boxes values of one type."""
    return fixed_types(_box)
