"""The plain Zarr export, as other tools and `pvcap-db build` read it."""

import shutil
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorstore
import zarr

from pvcap import PvcapError
from pvcap.augment import Mixer
from pvcap.db import build_database, export, zarr_export
from pvcap.io import make_scene
from pvcap.runtime.files import lock_folder


@pytest.fixture(scope="module")
def uneven(db, tmp_path_factory):
    """Four scans: one lacks colour, one has no labels, and only some have extras."""
    scenes = [
        replace(db[0], rgb=None),
        replace(db[1], extras={"heat": db[1].xyz[:, :2].astype(np.float16)}),
        replace(db[4], extras={"seen": db[4].xyz[:, 0] > 0}),
        make_scene("unlabelled", db[2].xyz, rgb=db[2].rgb),
    ]
    return build_database(scenes, tmp_path_factory.mktemp("uneven") / "db.zarr")


@pytest.fixture(scope="module")
def exported(uneven, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "scenes.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zarr_export, "_CHUNK_BYTES", 100_000)  # so that scenes straddle chunks
        assert export(uneven, folder, "zarr") == 4
    return folder


@pytest.mark.filterwarnings("error::UserWarning")  # Zarr warns of stray files
def test_plain_zarr_reads_every_scene(uneven, exported):
    group = zarr.open_group(exported, mode="r")
    members = dict(group.members(max_depth=None))
    array_names = [name for name, member in members.items() if isinstance(member, zarr.Array)]
    assert sorted(array_names) == group.attrs["arrays"]
    assert group.attrs["scene_names"] == uneven.names
    assert group.attrs["splits"] == ["train", "train", "val", "test"]
    assert group.attrs["class_names"] == list(uneven.label_set.classes)
    assert group["points/xyz"].nchunks > len(uneven)
    assert group["points/instance"].nbytes_stored() < group["points/instance"].nbytes / 2
    assert group["present/points/rgb"][:].tolist() == [False, True, True, True]
    assert "present/points/xyz" not in members

    object_names = np.array(group["objects/name"].attrs["strings"])
    for row, scene in enumerate(uneven):
        points = slice(*group["point_offsets"][row : row + 2])
        objects = slice(*group["object_offsets"][row : row + 2])
        for name, array in scene.arrays.items():
            np.testing.assert_array_equal(group[f"points/{name}"][points], array, strict=True)
        for name in ("heat", "seen"):
            assert (group[f"extras/{name}"][points] == scene.extras.get(name, 0)).all()
        assert (group["objects/box"][objects] == scene.objects.boxes).all()
        assert (group["objects/class"][objects] == scene.objects.classes).all()
        assert (group["objects/id"][objects] == scene.objects.ids).all()
        assert tuple(object_names[group["objects/name"][objects]]) == scene.objects.names


def test_tensorstore_reads_every_array(exported):
    group = zarr.open_group(exported, mode="r")
    for name in group.attrs["arrays"]:
        spec = {"driver": "zarr3", "kvstore": f"file://{exported / name}/"}
        array = tensorstore.open(spec).result().read().result()
        np.testing.assert_array_equal(array, group[name][:], strict=True)


def test_a_build_reads_the_same_database_back(uneven, exported, build):
    assert build(exported).fingerprint == uneven.fingerprint
    assert build(exported.parent).fingerprint == uneven.fingerprint
    assert build(exported, label_set="s3dis").label_set.name == "s3dis"


def test_the_command_exports_frames_that_are_stored_as_layouts(db, shell, tmp_path):
    frames = Mixer(db).write(tmp_path / "frames.zarr", 3, layouts_only=True)
    assert "Wrote 2 scenes" in shell("pvcap-mix export frames.zarr --format zarr -n 2").stdout
    group = zarr.open_group(tmp_path / "pvcap-work" / "zarr", mode="r")
    assert (group["points/xyz"][:] == np.concatenate([frames[0].xyz, frames[1].xyz])).all()
    assert group["objects/id"].shape == (len(frames[0].objects) + len(frames[1].objects),)


def test_scenes_without_any_object_are_exported(db, tmp_path, build):
    store = build_database([make_scene("a", db[0].xyz)], tmp_path / "bare.zarr")
    export(store, tmp_path / "out", "zarr")
    assert build(tmp_path / "out").fingerprint == store.fingerprint


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (Path.unlink, "lacks chunks"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"), "not a Zarr group"),
    ],
)
def test_a_damaged_export_is_not_read_as_zeros(exported, tmp_path, build, harm, cause):
    folder = shutil.copytree(exported, tmp_path / "copy")
    harm(folder / "points" / "xyz" / "c" / "1" / "0")
    with pytest.raises(PvcapError, match=f"points/xyz: {cause}"):
        build(folder)


def test_nothing_that_is_there_is_replaced_or_added_to(db, exported, tmp_path, contents):
    for name in ("notes/a.txt", "bins/points/a.bin", "file"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("keep")
    shutil.copytree(exported, tmp_path / "another_export")
    shutil.copytree(db.path, tmp_path / "store")
    before = contents(tmp_path)
    for name in ("notes", "bins", "file", "another_export", "store"):
        with pytest.raises(PvcapError, match=str(tmp_path / name)):
            export(db, tmp_path / name, "zarr", 1)
    assert contents(tmp_path) == before
    with lock_folder(tmp_path / "busy"), pytest.raises(PvcapError, match="another process"):
        export(db, tmp_path / "busy", "zarr", 1)


def test_an_interrupted_export_never_opens_and_can_be_run_again(
    db, tmp_path, monkeypatch, contents, build
):
    export(db, tmp_path / "whole", "zarr", 1)
    wanted = contents(tmp_path / "whole")
    rename = Path.rename
    for num_moves in (0, len(wanted) // 2, len(wanted) - 1):
        folder = tmp_path / str(num_moves)
        moves_left = iter(range(num_moves))

        def interrupted_rename(path, target, moves_left=moves_left):
            if next(moves_left, None) is None:
                raise KeyboardInterrupt
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", interrupted_rename)
            patch.setattr("pvcap.runtime.files.remove", lambda path: None)  # as after a kill
            with pytest.raises(KeyboardInterrupt):
                export(db, folder, "zarr", 1)
        with pytest.raises(FileNotFoundError):
            zarr.open_group(folder, mode="r")
        with pytest.raises(PvcapError, match="holds no scans"):
            build(folder)
        export(db, folder, "zarr", 1)
        assert contents(folder) == wanted


def test_extras_that_differ_between_scenes_are_refused(db, tmp_path):
    scenes = [replace(db[0], extras={"f": db[0].xyz}), replace(db[4], extras={"f": db[4].rgb})]
    store = build_database(scenes, tmp_path / "db.zarr")
    with pytest.raises(PvcapError, match="extras/f has another type or shape in scene0004_00"):
        export(store, tmp_path / "out", "zarr")
    assert list((tmp_path / "out").iterdir()) == []


def test_memory_does_not_grow_with_the_number_of_points(db, tmp_path):
    frames = Mixer(db).write(tmp_path / "frames.zarr", 160, layouts_only=True)
    export(frames, tmp_path / "first", "zarr", 1)  # imports and compiles
    tracemalloc.start()
    try:
        export(frames, tmp_path / "all", "zarr")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 15e6 < 33 * frames.scene_table.points.sum() / 3
