import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial.transform import Rotation
from torch.utils.data import DataLoader

from pvcap import PvcapError
from pvcap.augment import MixConfig, Mixer
from pvcap.augment.paper import place_randomly
from pvcap.db import open_store, summarise
from pvcap.geometry import box_iou

MODES = ["paper", "plausible"]

indices = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def scans(db):
    return {scene.name: scene for scene in db}


@given(indices)
def test_a_frame_is_a_training_room_with_whole_training_objects(db, scans, index):
    mixer = Mixer(db)
    frame = mixer.frame(index)
    room = scans[db.names[mixer.plan(index).background]]
    bare = np.isin(room.semantic, room.label_set.background)
    assert room.split == "train"
    assert (frame.xyz[frame.instance < 0] == room.xyz[bare]).all()
    assert set(frame.instance) == {-1, *frame.objects.ids}
    assert frame.objects.captions == [[]] * len(frame.objects)

    for row, (scan, id_) in enumerate(frame.objects.source):
        source = scans[scan]
        box = frame.objects.boxes[row]
        in_frame = frame.instance == frame.objects.ids[row]
        in_source = source.instance == id_
        source_row = source.objects.ids.tolist().index(id_)
        assert source.split == "train"
        assert frame.objects.classes[row] == source.objects.classes[source_row]
        moved = source.xyz[in_source] + box[:3] - source.objects.boxes[source_row, :3]
        np.testing.assert_allclose(frame.xyz[in_frame], moved, atol=1e-5)
        for name in ("rgb", "normal", "semantic"):
            assert (getattr(frame, name)[in_frame] == getattr(source, name)[in_source]).all()
        assert (room.xyz.min(0)[:2] <= box[:2]).all() and (box[:2] <= room.xyz.max(0)[:2]).all()


@given(indices, st.sampled_from([0.0, 0.1]), st.integers(1, 3))
def test_overlaps_and_counts_keep_to_the_settings(db, index, max_iou, per_class):
    objects = Mixer(db, MixConfig(max_iou=max_iou, per_class=per_class)).frame(index).objects
    assert np.triu(box_iou(objects.boxes, objects.boxes), 1).max() <= max_iou
    assert np.bincount(objects.classes).max() <= per_class


def test_floor_classes_keep_their_height_above_the_floor_and_others_float(db):
    mixer = Mixer(db)
    assert {"chair", "table"} <= set(mixer.floor_classes) and "picture" not in mixer.floor_classes
    gaps = {"door": [], "picture": []}
    for frame in map(mixer.frame, range(60)):
        floor = frame.xyz[frame.semantic == 2]
        for name, box in zip(frame.objects.names, frame.objects.boxes, strict=True):
            nearest = np.linalg.norm(floor[:, :2] - box[:2], axis=1).argmin()
            gaps.get(name, []).append(box[2] - box[5] / 2 - floor[nearest, 2])
    assert np.median(np.abs(gaps["door"])) < 0.05
    assert min(gaps["picture"]) > -0.05 and np.ptp(gaps["picture"]) > 1


def test_the_class_queue_is_shuffled(db):
    firsts = {int(Mixer(db).frame(index).objects.classes[0]) for index in range(60)}
    assert len(firsts) > 10


@pytest.mark.parametrize(
    "boxes",
    [
        [[210.13, 7.96, 0.5, 8.8, 2.8, 1], [210.05, 8.01, 0.5, 8.6, 2.7, 1]],
        [[1, 1, 0.5, 2, 2, 1], [1, 1, 0.5, 0.2, 0.2, 0.2]],
        [[1, 1, 0.5, 2, 2, 1], [1, 1, 0.5, 0.5, 0, 0.5]],
    ],
    ids=["nearly equal", "one inside the other", "flat"],
)
def test_of_two_boxes_that_overlap_one_is_placed(boxes):
    boxes = np.float32(boxes)
    room = np.float32([128, 128, 1, 256, 256, 2])
    elevations = boxes[:, 2] - boxes[:, 5] / 2
    floor = np.zeros((16, 16), np.float32)
    draws = boxes[:, None, :3].astype(float) / 256
    is_placed, _ = place_randomly(
        boxes, elevations, np.ones(2, bool), boxes[:0], room, floor, draws, 0.0
    )
    assert is_placed.tolist() == [True, False]


@pytest.mark.parametrize("mode", MODES)
def test_the_shortfall_is_counted_per_class(db, tmp_path, mode):
    frames = Mixer(db, MixConfig(mode=mode, counts={"table": 30, "door": 1})).write(
        tmp_path / "f", 3
    )
    names = Counter(db.label_set.classes[c] for frame in frames for c in frame.objects.classes)
    summary = summarise(frames)
    assert +Counter(summary["placed"]) == names
    assert names + Counter(summary["rejected"]) == {"table": 90, "door": 3}
    assert summary["rejected"]["table"] > 30


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("keep_objects", [False, True])
@given(indices)
def test_turned_and_scaled_objects_keep_their_shape_and_every_array(
    tagged, mode, keep_objects, index
):
    config = MixConfig(mode=mode, keep_objects=keep_objects, yaw=40, scale=0.2)
    mixer = Mixer(tagged, config)
    frame = mixer.frame(index)
    layout = mixer.plan(index)
    # The extras `home` and `facing` hold each point's place and normal in its own scan.
    home = frame.extras["home"]
    facing = frame.extras["facing"]
    assert (frame.extras["colour"] == frame.rgb).all()
    first = len(frame.objects) - len(layout.rows)
    for row, yaw, scale in zip(
        range(first, len(frame.objects)), layout.yaws, layout.scales, strict=True
    ):
        in_object = frame.instance == frame.objects.ids[row]
        turn = Rotation.from_rotvec([0, 0, yaw])
        points = frame.xyz[in_object]
        assert 0.8 <= scale <= 1.2
        assert np.ptp(points - scale * turn.apply(home[in_object]), axis=0).max() < 1e-4
        np.testing.assert_allclose(
            frame.normal[in_object], turn.apply(facing[in_object]), atol=1e-5
        )
        tight = [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]
        np.testing.assert_allclose(frame.objects.boxes[row], tight, atol=1e-5)
    if mode == "paper":
        overlaps = np.triu(box_iou(frame.objects.boxes, frame.objects.boxes), 1)
        assert overlaps[:, first:].max(initial=0) < 1e-5


@pytest.mark.parametrize("mode", MODES)
def test_a_frame_can_keep_its_scans_objects_and_their_captions(db, scans, mode):
    mixer = Mixer(db, MixConfig(mode=mode, keep_objects=True))
    for index in range(10):
        frame = mixer.frame(index)
        room = scans[db.names[mixer.plan(index).background]]
        num_kept = len(room.objects)
        num_points = len(room.xyz)
        assert len(frame.objects) == len(set(frame.objects.ids)) > num_kept
        kept, written = (
            {(row.object_id, row.text) for row in scene.objects.caption_table}
            for scene in (frame, room)
        )
        assert kept <= written and len(kept) > len(written) / 2
        assert not any(frame.objects.captions[num_kept:])
        before = np.column_stack([room.xyz, room.instance])
        after = np.column_stack([frame.xyz, frame.instance])[:num_points]
        assert (np.unique(before, axis=0) == np.unique(after, axis=0)).all()


@pytest.mark.parametrize("mode", MODES)
def test_counts_follow_the_database_or_favour_rare_classes(db, mode):
    def shares(counts):
        mixer = Mixer(db, MixConfig(mode=mode, counts=counts))
        plans = [mixer.plan(index) for index in range(600)]
        wanted = [[*db.object_table.category[plan.rows], *plan.rejected] for plan in plans]
        assert max(np.bincount(classes).max() for classes in wanted) > 2
        return np.bincount(np.concatenate(wanted), minlength=18) / 600

    real = np.concatenate([db.objects(row).classes for row in db.split("train")])
    real = np.bincount(real, minlength=18) / len(db.split("train"))
    assert shares("database") == pytest.approx(real, rel=0.25, abs=0.05)
    balanced = shares("balanced")
    rarest = np.where(real > 0, real, np.inf).argmin()
    assert balanced[rarest] > 2 * balanced[real.argmax()] > 0


@pytest.mark.parametrize("mode", MODES)
def test_sources_can_be_narrowed_but_never_to_validation_scans(db, mode):
    mixer = Mixer(db, MixConfig(mode=mode, scans=("scene000[34]_00", "scene0005_00")))
    used = {scan for index in range(30) for scan, _ in mixer.frame(index).objects.source}
    used |= {db.names[mixer.plan(index).background] for index in range(30)}
    assert used == {"scene0003_00", "scene0005_00"}
    with pytest.raises(PvcapError, match="no training scan named scene0004_00"):
        Mixer(db, MixConfig(mode=mode, scans=("scene0004_00",)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("start", "mode"), [("fork", "paper"), ("fork", "plausible"), ("spawn", "plausible")]
)
def test_loader_workers_give_the_parents_frames(db, start, mode, assert_same_scene):
    mixer = Mixer(db, MixConfig(mode=mode, seed=5))
    wanted = [mixer.frame(index) for index in range(6)]
    loader = DataLoader(
        range(6),
        None,
        collate_fn=mixer.frame,
        num_workers=2,
        multiprocessing_context=start,
        timeout=120,
    )
    for got, frame in zip(loader, wanted, strict=True):
        assert_same_scene(got, frame)
    assert Mixer(db, MixConfig(seed=6)).frame(0).objects.source != wanted[0].objects.source


@pytest.mark.parametrize("layouts_only", [False, True])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("settings", [{}, {"keep_objects": True, "yaw": 30}, {"objects": 0}])
def test_a_store_holds_the_mixers_frames(
    tagged, tmp_path, layouts_only, mode, settings, assert_same_scene
):
    mixer = Mixer(tagged, MixConfig(mode=mode, seed=1, **settings))
    frames = mixer.write(tmp_path / "frames.zarr", 20, layouts_only=layouts_only)
    assert len(frames) == 20
    for index, frame in enumerate(frames):
        assert_same_scene(frame, mixer.frame(index))


def test_layouts_need_their_own_database(db, rooms, build, tmp_path):
    database = build(rooms)
    path = Mixer(database).write(tmp_path / "frames.zarr", 2, layouts_only=True).path
    build(rooms, label_set="scannet18")
    with pytest.raises(PvcapError, match="was not mixed from"):
        open_store(path)[0]
    shutil.rmtree(database.path)
    with pytest.raises(PvcapError, match="needs its database"):
        open_store(path)[0]
    assert len(open_store(path, database=db.path)[0].objects) > 0


def test_bad_settings_are_refused(db):
    with pytest.raises(ValidationError):
        MixConfig(per_klass=2)
    with pytest.raises(PvcapError, match="no class 'chiar'"):
        Mixer(db, MixConfig(floor_classes=("chiar",)))
    with pytest.raises(PvcapError, match="no shower curtain"):
        Mixer(db, MixConfig(counts={"shower curtain": 1}))
    with pytest.raises(ValidationError, match="for the paper mode"):
        MixConfig(mode="plausible", max_iou=0.5)
    with pytest.raises(ValidationError, match="not both"):
        MixConfig(per_class=2, counts="balanced")
