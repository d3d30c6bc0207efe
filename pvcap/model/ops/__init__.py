"""Sparse, point, attention and decoding kernels, each beside its plain twin in torch."""
