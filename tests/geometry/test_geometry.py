import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pvcap import geometry
from pvcap.geometry.suppression import greedy_nms, to_class_vectors

seeds = st.integers(0, 2**32 - 1)
boxes = arrays(np.float32, st.tuples(st.integers(0, 12), st.just(6)), elements=st.integers(0, 6))


def plain_iou(a, b):
    a = a.astype(float)
    b = b.astype(float)
    low = np.maximum(a[:3] - a[3:] / 2, b[:3] - b[3:] / 2)
    high = np.minimum(a[:3] + a[3:] / 2, b[:3] + b[3:] / 2)
    shared = (high - low).clip(0).prod()
    return shared / (a[3:].prod() + b[3:].prod() - shared + 1e-8)


@given(boxes, boxes)
def test_iou(a, b):
    wanted = np.array([[plain_iou(p, q) for q in b] for p in a]).reshape(len(a), len(b))
    assert geometry.box_iou(a, b) == pytest.approx(wanted)


@given(boxes, seeds, st.sampled_from([0, 0.25, 0.5]))
def test_nms(candidates, seed, limit):
    random = np.random.default_rng(seed)
    scores = random.random(len(candidates))
    classes = random.integers(2, size=len(candidates))
    kept = []
    for i in np.argsort(-scores):
        rivals = [j for j in kept if classes[j] == classes[i]]
        if all(plain_iou(candidates[i], candidates[j]) <= limit for j in rivals):
            kept.append(i)
    assert geometry.nms(candidates, scores, classes, limit).tolist() == kept


@given(boxes, seeds, st.sampled_from([0.1, 0.3]))
def test_nms_with_soft_classes(candidates, seed, limit):
    random = np.random.default_rng(seed)
    vectors = to_class_vectors(random.random((len(candidates), 3), np.float32) ** 4)
    order = random.permutation(len(candidates))
    weighted_iou = geometry.box_iou(candidates, candidates) * (1 + vectors @ vectors.T) / 2
    kept = []
    for i in order:
        if (weighted_iou[i, kept] <= limit).all():
            kept.append(i)
    assert greedy_nms(candidates, order, limit, None, vectors).tolist() == kept


@given(boxes)
def test_min_max_corners_bound_a_box_and_give_it_back(regions):
    low, high = geometry.box_to_min_max(regions)
    corners = geometry.box_corners(regions)
    assert (low == corners.min(axis=1)).all() and (high == corners.max(axis=1)).all()
    assert (geometry.box_from_min_max(low, high) == regions).all()


@given(boxes, seeds)
def test_count_points_in_boxes(regions, seed):
    xyz = np.random.default_rng(seed).uniform(0, 6, (60, 3)).astype(np.float32)
    inside = (np.abs(xyz[:, None] - regions[:, :3]) <= regions[:, 3:] / 2).all(axis=2)
    assert (geometry.count_points_in_boxes(xyz, regions, 5) == inside.sum(axis=0).clip(max=5)).all()


@given(seeds, st.integers(0, 50))
def test_groups(seed, count):
    random = np.random.default_rng(seed)
    xyz = random.random((count, 3), np.float32)
    group = random.integers(-1, 5, count, np.int32)
    for group_id, box in enumerate(geometry.group_boxes(xyz, group, 5)):
        members = xyz[group == group_id] if group_id in group else np.zeros((1, 3))
        assert box == pytest.approx(
            [*(members.min(0) + members.max(0)) / 2, *np.ptp(members, axis=0)]
        )
    order, starts = geometry.sort_by_group(group + 1, 6)
    assert (order == np.argsort(group, kind="stable")).all()
    assert (np.diff(starts) == np.bincount(group + 1, minlength=6)).all()


def test_mesh_normals_of_a_sphere_point_outward():
    sphere = trimesh.creation.icosphere(3)
    normal = geometry.mesh_normals(np.float32(sphere.vertices), np.int32(sphere.faces))
    assert (normal * sphere.vertices).sum(axis=1).min() > 0.999


@pytest.mark.parametrize("count", [3000, 60_000])
def test_estimated_normals_of_a_dome_point_inward(count):
    direction = np.random.default_rng(0).normal(size=(count, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    normal = geometry.estimate_normals(np.float32(2 * direction + 40))
    assert np.percentile((normal * -direction).sum(axis=1), 2) > 0.99


@given(arrays(np.float32, st.tuples(st.integers(0, 30), st.just(3)), elements=st.integers(-2, 2)))
def test_estimated_normals_have_unit_length_whatever_the_points(xyz):
    assert np.linalg.norm(geometry.estimate_normals(xyz), axis=1) == pytest.approx(1, abs=1e-5)


def test_the_floor_follows_a_slope_and_spans_a_hole():
    xyz = np.random.default_rng(0).uniform(0, 4, (20_000, 3)).astype(np.float32)
    xyz[:, 2] = 0.03 * xyz[:, 0]
    is_floor = np.abs(xyz[:, :2] - 2).max(axis=1) > 0.6
    xyz[~is_floor, 2] += 0.7
    room = geometry.bounding_box(xyz)
    grid = geometry.floor_grid(xyz, is_floor, room)
    for x in (0.1, 2.1, 3.9):
        assert geometry.floor_height(grid, room, x, 2.0) == pytest.approx(0.03 * x, abs=0.01)


@given(boxes, seeds)
def test_box_voting(candidates, seed):
    random = np.random.default_rng(seed)
    count = len(candidates)
    scores = random.uniform(0.1, 1, count)
    classes = random.integers(2, size=count)
    xyz = random.uniform(0, 6, (count, 3))
    rows = np.arange(count)
    means, agreement = geometry.box_voting(candidates, scores, classes, xyz, rows, 0.25, 0.5)
    for k in rows:
        agree = (geometry.box_iou(candidates, candidates)[k] > 0.25) & (classes == classes[k])
        agree[k] = True
        mean = np.average(candidates[agree], axis=0, weights=scores[agree] ** 2)
        near = (np.abs(xyz - mean[:3]) < mean[3:] / 2 + 0.5).all(axis=1)
        assert means[k] == pytest.approx(mean, abs=1e-5)
        assert agreement[k] == pytest.approx(scores[agree].sum() / scores[agree | near].sum())
