from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from benchmarks.plausibility import measure
from pvcap.augment import MixConfig, Mixer
from pvcap.db import build_database
from pvcap.io import make_scene

MANY = MixConfig(mode="plausible", counts=dict.fromkeys("abcde", 3))


@pytest.fixture(scope="module")
def mixer(known_room, tmp_path_factory):
    return Mixer(build_database([known_room[0]], tmp_path_factory.mktemp("l") / "db.zarr"), MANY)


def to_walls(points):
    """Metres to the L's outline, along the axes: negative outside it."""
    x, y = points[:, 0], points[:, 1]
    return np.min([x, y, 7 - x, 6 - y, np.maximum(3.5 - x, 3 - y)], axis=0)


@pytest.mark.parametrize("furnished", [False, True])
@given(st.integers(0, 10**6))
def test_objects_stay_in_an_l_shaped_room_and_keep_their_support(
    known_room, mixer, furnished, index
):
    scene, straighten = known_room
    frame = mixer.paste(scene, index) if furnished else mixer.frame(index)
    points = [straighten(frame.xyz[frame.instance == id_]) for id_ in frame.objects.ids]
    assert len(points) >= 12
    for name, xyz in zip(frame.objects.names, points, strict=True):
        lowest = xyz[:, 2].min()
        nearest = to_walls(xyz)
        assert nearest.min() > -0.015
        if name in "ad":  # all of its long side is at the wall
            back = xyz[nearest < 0.07]
            assert np.ptp(back[:, :2], axis=0).max() > {"a": 1.5, "d": 0.7}[name]
        if name == "c":
            hosts = [p for p in points if p is not xyz and abs(p[:, 2].max() - lowest) < 0.06]
            assert any(
                ((p.min(0) < xyz.mean(0)) & (xyz.mean(0) < p.max(0)))[:2].all() for p in hosts
            )
        else:
            assert lowest == pytest.approx({"d": 1.2, "e": 0.3}.get(name, 0), abs=0.05)


def test_both_arms_of_the_l_are_used(known_room, mixer):
    centres = known_room[1](
        np.concatenate([mixer.frame(i).objects.boxes[:, :3] for i in range(20)])
    )
    assert (centres[:, 0] > 4).mean() > 0.15 and (centres[:, 1] > 3.5).mean() > 0.15


def test_holes_are_patched_at_the_density_colour_and_height_of_what_is_round_them(
    known_room, mixer
):
    scene, straighten = known_room
    frame = mixer.frame(0)
    bare = straighten(frame.xyz[frame.instance < 0])
    before = straighten(scene.xyz[scene.instance < 0])
    rgb = frame.rgb[frame.instance < 0]
    semantic = frame.semantic[frame.instance < 0]
    for label, middle in ((0, [2.6, 1.6, 0]), (1, [0, 1.8, 0.4]), (1, [4.9, 0, 1.5])):
        assert not KDTree(before).query_ball_point(middle, 0.3)
        patch = KDTree(bare).query_ball_point(middle, 0.3)
        assert len(patch) == pytest.approx(1200 * np.pi * 0.3**2, rel=0.25)
        assert np.abs(bare[patch] - middle).max(axis=0).min() < 0.02
        assert (semantic[patch] == label).all() and (rgb[patch] == 40 + 30 * label).all()
    assert to_walls(bare).min() > -0.15
    assert len(bare) < 1.15 * len(before)


def test_a_scene_without_labels_is_furnished_from_its_shape(known_room, mixer):
    scene, straighten = known_room
    plain = make_scene("plain", scene.xyz, label_set=scene.label_set)
    for index in range(10):
        pasted = mixer.paste(plain, index)
        new = pasted.xyz[len(scene.xyz) :]
        assert {"a", "b", "d"} <= set(pasted.objects.names)
        assert to_walls(straighten(new)).min() > -0.02
        assert KDTree(scene.xyz[np.isin(scene.instance, (2, 3))]).query(new)[0].min() > 0.005


@pytest.mark.parametrize("keep_objects", [False, True])
def test_procedural_rooms_pass_the_independent_measure(db, keep_objects):
    counts = measure(db, MixConfig(mode="plausible", keep_objects=keep_objects, yaw=20), 40)
    assert counts["clashes"] == 0
    # Where these sparse scans have a gap in a wall, the measure's outline is a cell too tight.
    assert counts["inside"] >= 0.97 * counts["objects"]
    assert counts["floor kept"] >= 0.98 * counts["floor"]
    assert counts["wall kept"] >= 0.85 * counts["wall"]
    # The measure takes a window just over a desk to rest on it, and the mixer hangs it.
    assert counts["object kept"] >= 0.4 * counts["object"]
    assert min(counts[support] for support in ("floor", "wall", "object")) > 5


def test_the_independent_measure_fails_the_papers_frames(db):
    counts = measure(db, MixConfig(per_class=3, max_iou=0.5), 10)
    assert counts["clashes"] > 10
    assert counts["inside"] < 0.9 * counts["objects"]
    assert counts["gap kept"] < 0.8 * counts["objects"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda xyz: xyz * 1000,
        lambda xyz: xyz * 0,
        lambda xyz: xyz * [1, 0, 1],
        lambda xyz: xyz * [1, 1, 0],
    ],
    ids=["millimetres", "one spot", "upright sheet", "flat"],
)
def test_scenes_that_are_no_room_are_stored_and_get_no_furniture(
    known_room, mixer, tmp_path, spoil
):
    scene = known_room[0]
    odd = make_scene(
        "odd",
        spoil(scene.xyz),
        semantic=scene.semantic,
        instance=scene.instance,
        label_set=scene.label_set,
    )
    assert (build_database([odd], tmp_path / "db.zarr")[0].xyz == odd.xyz).all()
    assert "a" not in mixer.paste(odd, 0).objects.names[len(odd.objects) :]


def test_a_stray_point_far_away_does_not_cost_the_room(known_room, mixer):
    scene = known_room[0]
    xyz = scene.xyz.copy()
    instance = scene.instance.copy()
    xyz[-1] = [900, 900, 1]
    instance[-1] = -1
    assert len(mixer.paste(replace(scene, xyz=xyz, instance=instance), 0).objects) > 12
