"""VoteNet's and ScanRefer's layouts, written here as their scripts would write them."""

import numpy as np
import pytest

from pvcap import PvcapError


@pytest.fixture
def scene(db):
    return db[0]


@pytest.fixture
def write(scene, tmp_path):
    folder = tmp_path / "arrays"
    folder.mkdir()

    def save(**tables):
        labels = {"sem_label": scene.semantic, "ins_label": scene.instance + 1}
        for name, table in ({k: v.astype(np.uint32) for k, v in labels.items()} | tables).items():
            np.save(
                folder / f"{scene.name}_{name}.npy", table[::3] if "bbox" not in name else table
            )
        return folder

    return save


def box_rows(scene):
    objects = scene.objects
    labels = [scene.semantic[scene.instance == id_][0] for id_ in objects.ids]
    return np.column_stack([objects.boxes, labels, objects.ids])


def test_votenet_boxes_come_from_the_file_and_else_from_the_masks(scene, write, build):
    vertices = np.hstack([scene.xyz, scene.rgb]).astype(np.float32)
    got = build(write(vert=vertices, bbox=box_rows(scene)[::2, :7]))[0]
    assert got.aligned
    assert (got.xyz == scene.xyz[::3]).all() and (got.instance == scene.instance[::3]).all()
    assert (got.objects.classes == scene.objects.classes).all()
    assert (got.objects.boxes[::2] == scene.objects.boxes[::2]).all()
    for id_, box in zip(got.objects.ids[1::2], got.objects.boxes[1::2], strict=True):
        assert box[3:] == pytest.approx(np.ptp(got.xyz[got.instance == id_], axis=0))
    assert np.median((got.normal * scene.normal[::3]).sum(axis=1)) > 0.97
    assert "door" in got.objects.names


def test_scanrefer_normals_are_turned_with_the_points(scene, write, build):
    rotation, shift = scene.transform[:3, :3], scene.transform[:3, 3]
    raw = np.hstack([(scene.xyz - shift) @ rotation, scene.rgb, scene.normal @ rotation])
    aligned = np.hstack([scene.xyz, raw[:, 3:]])
    tables = {"vert": np.float32(raw), "aligned_vert": np.float32(aligned)}
    got = build(write(**tables, aligned_bbox=box_rows(scene)[::-1]))[0]
    assert got.transform == pytest.approx(scene.transform, abs=1e-4)
    assert got.normal == pytest.approx(scene.normal[::3], abs=1e-4)
    assert (got.objects.boxes == scene.objects.boxes).all()


def test_nine_columns_alone_are_marked_unaligned(scene, write, build):
    db = build(write(vert=np.hstack([scene.xyz, scene.rgb, scene.normal])))
    assert not db[0].aligned
    assert any("unaligned" in note for note in db.manifest.notes)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"ins_label": np.zeros(9, np.uint32)}, "ins_label.npy.*not numbers of shape"),
        ({"vert": np.zeros((9, 4))}, "vert.npy.*shape"),
        ({"vert": np.full((9, 6), np.nan)}, "vert.npy.*NaN"),
        ({"vert": np.array([{}], dtype=object)}, "vert.npy.*not a NumPy array of numbers"),
    ],
)
def test_bad_arrays_are_named(scene, write, build, tables, message):
    with pytest.raises(PvcapError, match=message):
        build(write(**{"vert": np.hstack([scene.xyz, scene.rgb])} | tables))
