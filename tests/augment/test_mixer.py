import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from torch.utils.data import DataLoader

from pvcap import PvcapError
from pvcap.augment import MixConfig, Mixer
from pvcap.augment.paper import place
from pvcap.db import open_store
from pvcap.geometry import box_iou

indices = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def scans(db):
    return {scene.name: scene for scene in db}


@given(indices)
def test_a_frame_is_a_training_room_with_whole_training_objects(db, scans, index):
    mixer = Mixer(db)
    frame, room = mixer.frame(index), scans[db.names[mixer.plan(index).background]]
    bare = np.isin(room.semantic, (1, 2))
    assert room.split == "train"
    assert (frame.xyz[frame.instance < 0] == room.xyz[bare]).all()
    assert set(frame.instance) == {-1, *frame.objects.ids}
    assert frame.objects.captions == [[]] * len(frame.objects)

    for row, (scan, id_) in enumerate(frame.objects.source):
        source, box = scans[scan], frame.objects.boxes[row]
        pasted, own = frame.instance == frame.objects.ids[row], source.instance == id_
        source_row = source.objects.ids.tolist().index(id_)
        assert source.split == "train"
        assert frame.objects.classes[row] == source.objects.classes[source_row]
        moved = source.xyz[own] + box[:3] - source.objects.boxes[source_row, :3]
        np.testing.assert_allclose(frame.xyz[pasted], moved, atol=1e-5)
        for name in ("rgb", "normal", "semantic"):
            assert (getattr(frame, name)[pasted] == getattr(source, name)[own]).all()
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
    assert np.abs(gaps["door"]).max() < 0.1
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
    boxes, room = np.float32(boxes), np.float32([128, 128, 1, 256, 256, 2])
    lifts, floor = boxes[:, 2] - boxes[:, 5] / 2, np.zeros((16, 16), np.float32)
    spots = boxes[:, None, :3].astype(float) / 256
    rows, _ = place(np.arange(2), boxes, lifts, np.ones(2, bool), room, floor, spots, 0.0)
    assert rows.tolist() == [0]


def test_the_shortfall_is_counted_per_class(db):
    mixer = Mixer(db, MixConfig(per_class=30))
    missed, frame = mixer.shortfall([mixer.plan(0)]), mixer.frame(0)
    names = [db.label_set.classes[c] for c in frame.objects.classes]
    assert missed == {name: 30 - names.count(name) for name in missed}
    assert missed["door"] > 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_give_the_parents_frames(db, start, assert_same_scene):
    mixer = Mixer(db, MixConfig(seed=5))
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


@pytest.mark.parametrize(("layouts_only", "workers"), [(False, 1), (False, 2), (True, 1)])
def test_a_store_holds_the_mixers_frames(db, tmp_path, layouts_only, workers, assert_same_scene):
    mixer = Mixer(db, MixConfig(seed=1))
    frames = mixer.write(tmp_path / "frames.zarr", 20, layouts_only=layouts_only, workers=workers)
    assert len(frames) == 20
    for index, frame in enumerate(frames):
        assert_same_scene(frame, mixer.frame(index))


def test_layouts_need_their_own_database(db, rooms, build, tmp_path):
    own = build(rooms)
    path = Mixer(own).write(tmp_path / "frames.zarr", 2, layouts_only=True).path
    build(rooms, label_set="scannet18")
    with pytest.raises(PvcapError, match="was not mixed from"):
        open_store(path)[0]
    shutil.rmtree(own.path)
    with pytest.raises(PvcapError, match="needs its database"):
        open_store(path)[0]
    assert len(open_store(path, database=db.path)[0].objects) > 0


def test_bad_settings_are_refused(db):
    with pytest.raises(ValidationError):
        MixConfig(per_klass=2)
    with pytest.raises(PvcapError, match="no class 'chiar'"):
        Mixer(db, MixConfig(floor_classes=("chiar",)))
