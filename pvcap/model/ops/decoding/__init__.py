"""Numba kernels that decode captions on a CPU.

`step_kernels` runs the caption transformer for one word, out of the layers in `layer_kernels`.
`top_k` picks the beams that beam search continues.
"""
