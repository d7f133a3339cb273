"""How kernels are compiled."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core.types import unliteral

from .cache import KernelCache

Kernel = Any  # numba's dispatchers and intrinsics take other arguments than their Python source


def _dispatcher(function: Kernel, **options: Any) -> Kernel:
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # numba would compile it again for each constant that another kernel passes.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, keywords: template(tuple(map(unliteral, args)), keywords)
    return compiled


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile `function` on first use, and keep the machine code on disk where that is allowed."""
    compiled = _dispatcher(function, nogil=True, **options)
    compiled._cache = KernelCache(function)
    compiled.compile = _without_collector()(compiled.compile)
    return compiled


@contextmanager
def _without_collector() -> Iterator[None]:
    """The compiler's many small objects would set off full collections, which are slow with torch loaded."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def inner_kernel(function: Kernel) -> Kernel:
    """A kernel that allocates nothing, so that it can skip numba's atomic reference counts."""
    return kernel(function, _nrt=False)


def inlined(function: Kernel) -> Kernel:
    """A small piece of a kernel, compiled into its callers."""
    return _dispatcher(function, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def merged(function: Kernel) -> Kernel:
    """A large piece of one kernel, which is compiled only as part of that."""
    return numba.njit(inline="always")(function)


def fixed_types(compiled: Kernel) -> Kernel:
    """Call a kernel whose arguments always have the types, and the contiguity, of its first call's.

    numba needs over 10 µs to work out the types of two dozen arrays, which is more than a small level takes.
    """
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        entry = entry or compiled.compile(tuple(map(numba.typeof, arguments)))
        return entry(*arguments)

    return call


def address_of(compiled: Kernel, *examples: Any) -> int:
    """Where a kernel's machine code for arguments like `examples` lies, for `addresses.call`."""
    signature = tuple(map(numba.typeof, examples))
    compiled.compile(signature)
    result = compiled.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
