"""Sampling and grouping, on every back end, against plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

from pvcap.model.backbones.pointnet2 import interpolate
from pvcap.model.ops.points import ball_query, farthest_point_sample, grid_search, nearest_by_grid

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
    xyz, backend = cloud(points, side), SimpleNamespace(name=name, uses_triton=name == "triton")
    rows = farthest_point_sample(xyz.to(device), 9, backend).cpu()
    centres = torch.stack([own[chosen] for own, chosen in zip(xyz, rows, strict=True)])
    balls = ball_query(xyz.to(device), centres.to(device), 0.6, 12, backend).cpu()
    for own, chosen, found in zip(xyz.numpy(), rows.tolist(), balls.tolist(), strict=True):
        squared = np.square(own[chosen, None] - own).sum(2)
        assert chosen == [0, *np.minimum.accumulate(squared).argmax(1)[:-1]]
        for ball, distances in zip(found, squared, strict=True):
            inside = np.flatnonzero(distances < 0.36).tolist()
            assert ball == (inside + inside[:1] * 12)[:12]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("count", [1, 3, 16])
@pytest.mark.parametrize(("cell_size", "shift"), [(1, 0), (0.2, 0), (9, 0), (1, -15), (1, 65_520)])
def test_the_grid_finds_the_nearest_points(device, count, cell_size, shift, monkeypatch):
    monkeypatch.setattr(grid_search, "_MAX_VALUES_AT_ONCE", 50_000)
    torch.manual_seed(count)
    xyz = torch.rand(1205, 3) * torch.tensor([25, 25, 1])  # two floors, and a scene of five points
    xyz[::100] *= 40  # strays
    xyz += shift
    scene = torch.arange(len(xyz)) // 600
    picked = torch.randperm(len(xyz))[:400]
    queries, query_scene = xyz[picked] + torch.randn(400, 3), scene[picked]
    search = [tensor.to(device) for tensor in (xyz, scene, queries, query_scene)]
    rows = nearest_by_grid(*search, count, cell_size).cpu()

    assert (scene[rows] == query_scene[:, None]).all()
    distances = (xyz[rows].double() - queries[:, None]).norm(dim=2)
    for index in query_scene.unique():
        points, is_asked = xyz[scene == index], query_scene == index
        ranks = np.arange(count) % len(points) + 1  # a small scene's points repeat
        wanted, _ = KDTree(points).query(queries[is_asked], ranks)
        np.testing.assert_allclose(distances[is_asked], wanted, rtol=1e-6)


def test_interpolation():
    xyz, features, queries = torch.rand(3, 2, 40, 3, generator=torch.manual_seed(0))
    distances, rows = KDTree(xyz[1]).query(queries[1], 3)
    weights = 1 / distances / (1 / distances).sum(1, keepdims=True)
    wanted = (features[1].numpy()[rows] * weights[..., None]).sum(1)
    np.testing.assert_allclose(interpolate(xyz, features, queries)[1], wanted, atol=1e-5)
