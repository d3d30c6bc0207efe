"""Sampling and grouping, on every back end, against plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from pvcap.model.backbones.pointnet2 import interpolate
from pvcap.model.ops.points import ball_query, farthest_point_sample

INTERPRETED = pytest.mark.skipif(torch.cuda.is_available(), reason="the compiled ones are tested")
BACKENDS = [
    ("torch", "cpu"),
    ("numba", "cpu"),
    pytest.param("triton", "cpu", marks=INTERPRETED),
    pytest.param("torch", "cuda", marks=pytest.mark.gpu),
    pytest.param("triton", "cuda", marks=pytest.mark.gpu),
]


def cloud(points, side):
    """On a lattice, so that distances are exact, and many are equal."""
    return torch.randint(side, (2, points, 3), generator=torch.manual_seed(points)) / 8 - 3


@pytest.mark.parametrize(("name", "device"), BACKENDS)
@pytest.mark.parametrize(("points", "side"), [(1, 4), (5, 2), (300, 20), (9000, 60), (50, 1500)])
def test_sampling_and_balls(name, device, points, side):
    xyz, backend = cloud(points, side), SimpleNamespace(name=name)
    rows = farthest_point_sample(xyz.to(device), 9, backend).cpu()
    centres = torch.stack([own[chosen] for own, chosen in zip(xyz, rows, strict=True)])
    balls = ball_query(xyz.to(device), centres.to(device), 0.6, 12, backend).cpu()
    for own, chosen, found in zip(xyz.numpy(), rows.tolist(), balls.tolist(), strict=True):
        squared = np.square(own[chosen, None] - own).sum(2)
        assert chosen == [0, *np.minimum.accumulate(squared).argmax(1)[:-1]]
        for ball, distances in zip(found, squared, strict=True):
            inside = np.flatnonzero(distances < 0.36).tolist()
            assert ball == (inside + inside[:1] * 12)[:12]


def test_interpolation():
    xyz, features, queries = torch.rand(3, 2, 40, 3, generator=torch.manual_seed(0))
    distances, rows = KDTree(xyz[1]).query(queries[1], 3)
    weights = 1 / distances / (1 / distances).sum(1, keepdims=True)
    wanted = (features[1].numpy()[rows] * weights[..., None]).sum(1)
    np.testing.assert_allclose(interpolate(xyz, features, queries)[1], wanted, atol=1e-5)
