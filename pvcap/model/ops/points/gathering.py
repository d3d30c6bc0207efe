"""Indexing whose gradient is summed in the same order every time, on a CPU."""

import torch
from torch import Tensor


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """(..., C): `values[indices]`, for (N, C) `values` and `indices` of any shape."""
    return values.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def gather_points(values: Tensor, indices: Tensor) -> Tensor:
    """(B, ..., C): for each scene of (B, N, C) `values`, its rows at (B, ...) `indices`."""
    scene_starts = values.shape[1] * torch.arange(len(indices), device=indices.device)
    flat_indices = indices.flatten(1) + scene_starts[:, None]
    return gather_rows(values.flatten(0, 1), flat_indices.view(indices.shape))


def inverse_distance_mean(features: Tensor, distances: Tensor) -> Tensor:
    """(..., C) the mean of k neighbours' (..., k, C) `features`, by their (..., k) `distances`."""
    weights = 1 / (distances + 1e-8)
    return (features * (weights / weights.sum(-1, keepdim=True))[..., None]).sum(-2)
