"""Sparse convolution. Networks are written once, and their weights suit every back end."""

from pvcap.model.ops.sparse.backends import choose_backend
from pvcap.model.ops.sparse.grid import Grid, Pooling, mean_by
from pvcap.model.ops.sparse.layers import Conv, Down, GroupedNorm, Linear, Norm, Up
from pvcap.model.ops.sparse.torch_backend import Backend

__all__ = [
    "Backend",
    "Conv",
    "Down",
    "Grid",
    "GroupedNorm",
    "Linear",
    "Norm",
    "Pooling",
    "Up",
    "choose_backend",
    "mean_by",
]
