"""The inventory of a room that is built from boxes, so that every answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.storeys import plane
from pvcap import PvcapError
from pvcap.geometry import group_boxes
from pvcap.graph import SceneGraph
from pvcap.inventory import take_inventory
from pvcap.results import CaptionResult
from pvcap.scene import Scene

OUTLINE = np.array([[0, 0], [6, 0], [6, 2], [4, 2], [4, 4], [0, 4], [0, 0]])  # 20 square metres
FURNITURE = [  # name, centre, size, colour
    ("table", (2, 2, 0.4), (1.6, 0.7, 0.8), (120, 70, 30)),
    ("lamp", (2, 2, 1.0), (0.3, 0.2, 0.4), (200, 20, 20)),
    ("chair", (0.6, 0.6, 0.45), (0.5, 0.45, 0.9), (20, 40, 200)),
    ("chair", (5.4, 0.6, 0.45), (0.5, 0.45, 0.9), (20, 40, 200)),
    ("picture", (3, 3.97, 1.6), (0.8, 0.04, 0.6), (250, 250, 250)),
]


def furnished(table_degrees=30, num_storeys=1):
    """A scene whose floor is hidden under the table, and a perfect result for it."""
    floor = np.vstack(
        [plane((0, 0, 0), (4, 0, 0), (0, 4, 0)), plane((4, 0, 0), *np.diag([2, 2, 0])[:2])]
    )
    parts = [floor[abs(floor[:, :2] - 2).max(axis=1) > 0.6]]
    for start, end in zip(OUTLINE, OUTLINE[1:], strict=False):  # noqa: RUF007
        parts.append(plane((*start, 0), (*(end - start), 0), (0, 0, 2.5)))
    parts = [np.vstack(parts)]
    for name, centre, size, _ in FURNITURE:
        points, _ = trimesh.sample.sample_surface(trimesh.creation.box(size), 3000, seed=0)
        turn = Rotation.from_euler("z", table_degrees * (name == "table"), degrees=True)
        parts.append(turn.apply(points) + centre)
    rows = np.arange(-1, len(FURNITURE)).repeat([len(part) for part in parts])
    rgb = np.uint8([*(colour for *_, colour in FURNITURE), (128, 128, 128)])[rows]

    storeys = np.arange(num_storeys)
    xyz = np.vstack([np.vstack(parts) + np.array([0, 0, 2.8 * k]) for k in storeys], dtype="f4")
    instance = np.concatenate([np.where(rows < 0, -1, rows + k * len(FURNITURE)) for k in storeys])
    names = np.array([name for name, *_ in FURNITURE] * num_storeys)
    boxes = group_boxes(xyz, instance, len(names))
    result = CaptionResult(
        boxes=boxes,
        classes=np.unique(names, return_inverse=True)[1],
        scores=np.ones(len(names)),
        captions=[""] * len(names),
        names=names.tolist(),
        instance=instance.astype(np.int32),
        storeys=storeys.repeat(len(FURNITURE)),
        _make_graph=lambda rows: SceneGraph(names[rows].tolist(), boxes[rows], encoder=False),
    )
    return Scene.unlabelled("room", xyz, np.tile(rgb, (num_storeys, 1)), None), result


def test_counts_sizes_colours_and_supports():
    scene, result = furnished()
    inventory = take_inventory(scene, result)
    assert inventory.counts == {"chair": 2, "table": 1, "lamp": 1, "picture": 1}
    [storey] = inventory.storeys
    assert storey.size == pytest.approx((6, 4, 2.5), abs=0.06)
    assert storey.floor_area == pytest.approx(20, rel=0.02)
    assert [(item.id, item.colour, item.on) for item in inventory.objects] == [
        (1, "brown", "floor"),
        (2, "red", 1),
        (3, "blue", "floor"),
        (4, "blue", "floor"),
        (5, "white", "wall"),
    ]
    assert (2, "on top of", 1) in inventory.relations
    is_bare = result.instance < 0
    assert (inventory.shell[is_bare & (scene.xyz[:, 2] == 0)] == 0).mean() > 0.9
    assert (inventory.shell[is_bare & (scene.xyz[:, 2] > 0.2)] == 1).mean() > 0.95


@settings(max_examples=12)
@given(st.integers(8, 82), st.integers(0, 99), st.sampled_from([1, 100, 1000]))
def test_a_box_is_turned_to_its_points_in_the_files_frame(degrees, seed, units_per_metre):
    scene, result = furnished(degrees)
    to_file = np.eye(4)
    to_file[:3] = units_per_metre * np.c_[Rotation.random(1, seed).as_matrix()[0], [300, -20, 5]]
    scene = replace(scene, transform=np.linalg.inv(to_file))
    box = take_inventory(scene, result).objects[0].box
    assert box.size / units_per_metre == pytest.approx((1.6, 0.7, 0.8), abs=0.05)
    assert np.linalg.det(box.axes) == pytest.approx(1)
    points = trimesh.transform_points(scene.xyz[result.instance == 0], to_file)
    overshoots = abs((points - box.centre) @ box.axes.T) - box.size / 2
    assert overshoots.max() / units_per_metre < 0.02
    assert abs((box.corners - box.centre) @ box.axes.T) == pytest.approx(
        np.tile(box.size / 2, (8, 1))
    )


def test_nothing_is_related_through_a_floor():
    scene, result = furnished(num_storeys=2)
    inventory = take_inventory(scene, result)
    assert [storey.elevation for storey in inventory.storeys] == pytest.approx([0, 2.8], abs=0.02)
    assert [item.on for item in inventory.objects[5:]] == ["floor", 6, "floor", "floor", "wall"]
    assert all((first <= 5) == (second <= 5) for first, _, second in inventory.relations)
    assert sorted(result.storey_graphs.ground("the lamp on the table").matches) == [1, 6]
    assert sorted(result.storey_graphs.ground("the table on the floor").matches) == [0, 5]
    absent = result.storey_graphs.ground("the bathtub")
    assert not len(absent.matches) and "bathtub" in absent.reason


def test_a_scan_without_colour_and_a_result_of_another_scan():
    scene, result = furnished()
    item = take_inventory(replace(scene, rgb=None), result).objects[0]
    assert (item.colour, item.rgb) == (None, None)
    with pytest.raises(PvcapError, match="another scene"):
        take_inventory(scene.with_points(np.arange(100)), result)
