"""The ground that the numba kernels stand on: compilation, threads and SIMD vectors."""
