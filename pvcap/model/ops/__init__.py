"""Sparse, point, attention and decoding kernels.

Each fast kernel, in Numba for a CPU or in Triton for a GPU, has a plain twin in torch that computes
the same thing. Its docstring names the twin, and the tests compare the two. Read the twin first.
"""
