"""Numba kernels that decode captions on a CPU."""
