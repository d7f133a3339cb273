"""How kernels are compiled and cached."""

from typing import Any

import numba

Kernel = Any  # numba's dispatchers and intrinsics take other arguments than their Python source


def kernel(function: Kernel, **options: Any) -> Kernel:
    """Compile `function` on first use, and keep the machine code on disk where that is allowed."""
    options.update(nogil=True, error_model="numpy")
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache is writable.
        return numba.njit(**options)(function)


def inner_kernel(function: Kernel) -> Kernel:
    """A kernel that allocates nothing, so that it can skip numba's atomic reference counts."""
    return kernel(function, _nrt=False)


def inlined(function: Kernel) -> Kernel:
    """A small piece of a kernel, compiled into its callers."""
    return numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def parallel_kernel(function: Kernel) -> Kernel:
    """A kernel whose `prange` loop runs on threads. Ask `threads.thread_count` before calling it."""
    return kernel(function, parallel=True)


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
