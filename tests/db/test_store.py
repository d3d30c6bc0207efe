import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorstore

from pvcap import PvcapError
from pvcap.augment import Mixer
from pvcap.db import build_database, open_store, summarise, verify
from pvcap.db.storage import storage_at
from pvcap.db.writer import lock_for_writing
from pvcap.synth import write_dataset


@pytest.fixture
def copy(db, tmp_path):
    return shutil.copytree(db.path, tmp_path / "db.zarr")


def test_scenes_by_position_and_by_name(db, assert_same_scene):
    assert len(db) == len(list(db)) == 10
    assert_same_scene(db[3], db["scene0003_00"])
    assert db[-1].name == "scene0009_00" and "scene0009_00" in db
    with pytest.raises(KeyError, match="nowhere"):
        db["nowhere"]
    with pytest.raises(IndexError):
        db[10]


def test_changing_a_scene_does_not_change_the_store(db):
    scene = db[0]
    scene.xyz[:] = scene.objects.boxes[:] = scene.transform[:] = 0
    assert db[0].xyz.any() and db[0].objects.boxes.any() and db[0].transform.any()


def test_large_scans_build_identically_with_every_point_on_any_number_of_workers(
    tmp_path, contents
):
    write_dataset(tmp_path / "rooms", 2, spacing=0.017)
    one, two = (
        build_database(tmp_path / "rooms", tmp_path / f"{n}.zarr", workers=n) for n in (1, 2)
    )
    assert contents(one.path) == contents(two.path)
    header = next((tmp_path / "rooms").rglob("scene0000_00*.ply")).read_bytes()[:300]
    assert len(one[0].xyz) == int(re.search(rb"vertex (\d+)", header)[1]) > 50_000


def test_the_format_page_reads_a_scene_with_plain_zarr(db, monkeypatch, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "reference" / "formats.md").read_text()
    shutil.copytree(db.path, tmp_path / "pvcap-work" / "db.zarr")
    monkeypatch.chdir(tmp_path)
    variables = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], variables)
    assert (variables["xyz"] == db["scene0003_00"].xyz).all()
    assert (variables["boxes"] == db["scene0003_00"].objects.boxes).all()


def test_tensorstore_reads_every_array(db):
    for group in (
        db.manifest.scenes,
        db.manifest.objects,
        db.manifest.parts[0],
        db.manifest.rooms[0],
    ):
        for name in group.arrays:
            spec = {"driver": "zarr3", "kvstore": f"file://{db.path / group.path / name}/"}
            array = tensorstore.open(spec).result().read().result()
            assert array.tobytes() == next((db.path / group.path / name).glob("c.*")).read_bytes()


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [Path.unlink, flip, lambda path: os.truncate(path, 12)])
def test_damage_is_an_error_that_names_the_file_and_a_build_mends_it(
    db, copy, rooms, harm, contents
):
    chunk = copy / db.manifest.parts[2].path / "xyz" / "c.0.0"
    harm(chunk)
    assert len(open_store(copy)[1].xyz) > 0
    with pytest.raises(PvcapError, match=re.escape(str(chunk))):
        open_store(copy)[2]
    assert [fault.split(":")[0] for fault in verify(copy)] == [str(chunk)]
    build_database(rooms, copy)
    assert contents(copy) == contents(db.path)


@pytest.mark.parametrize("kind", ["database", "frames"])
def test_verify_finds_a_flipped_bit_in_any_file(db, tmp_path, kind):
    write_dataset(tmp_path / "rooms", 1, spacing=0.2)
    store = build_database(tmp_path / "rooms", tmp_path / "db.zarr")
    root = (store if kind == "database" else Mixer(store).write(tmp_path / "f.zarr", 1)).path
    assert verify(root) == []
    for path in filter(Path.is_file, root.rglob("*")):
        data = path.read_bytes()
        # All of the files and the ends of the manifest that no checksum covers.
        unlisted = len(path.relative_to(root).parts) < 3
        spots = {*range(min(len(data), 130)), len(data) - 1} if unlisted else set()
        for spot in spots | {len(data) // 2}:
            for bits in (1, 3) if path.parent == root else (1,):
                path.write_bytes(data[:spot] + bytes([data[spot] ^ bits]) + data[spot + 1 :])
                assert str(path.parent) in "".join(verify(root)), (path, spot)
        path.write_bytes(data)


KILLED_BUILD = """
import os, signal, sys
from pvcap.db import build, build_database
build.commit = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
build_database(sys.argv[1], sys.argv[2], label_set="scannet18")
"""


@pytest.mark.parametrize("earlier", [True, False])
def test_a_killed_build_leaves_the_earlier_store_and_can_be_run_again(
    db, copy, rooms, earlier, contents
):
    if not earlier:
        shutil.rmtree(copy)
    killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, rooms, copy], check=False)
    assert killed.returncode == -signal.SIGKILL
    if earlier:
        assert verify(copy) == [] and open_store(copy).manifest == db.manifest
    else:
        with pytest.raises(PvcapError, match="not finished"):
            open_store(copy)
    assert contents(build_database(rooms, copy).path) == contents(db.path)


def test_a_second_writer_is_refused(copy, rooms):
    with (
        lock_for_writing(storage_at(copy), "database"),
        pytest.raises(PvcapError, match="another process"),
    ):
        build_database(rooms, copy)
    assert verify(copy) == []


def test_what_is_not_ours_is_never_overwritten(db, rooms, copy, tmp_path, contents):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("keep")
    for path in (tmp_path / "mine", tmp_path / "mine" / "notes.txt"):
        with pytest.raises(PvcapError, match="left as it is"):
            build_database(rooms, path)
    assert contents(tmp_path / "mine") == {Path("notes.txt"): b"keep"}
    with pytest.raises(PvcapError, match="is a database"):
        Mixer(db).write(copy, 1)
    assert contents(copy) == contents(db.path)


def test_a_newer_format_asks_for_an_upgrade(copy):
    path = copy / "zarr.json"
    path.write_text(path.read_text().replace('"format_version":2', '"format_version":3'))
    with pytest.raises(PvcapError, match="Upgrade"):
        open_store(copy)


def test_the_summary_counts_what_the_scenes_hold(db):
    summary = summarise(db)
    assert summary["splits"] == {"train": 8, "val": 2}
    assert summary["points"] == sum(len(scene.xyz) for scene in db)
    assert summary["classes"]["sink"] == sum(scene.objects.names.count("sink") for scene in db) > 0
    assert summary["captions"] == {"scanrefer": sum(len(s.objects.caption_table) for s in db)}


def test_heights_are_measured_from_the_floor_underneath(db):
    objects = db.object_table
    assert np.median(np.abs(objects.lift[objects.name == "door"])) < 0.05
    assert objects.lift[objects.name == "picture"].min() > 0.7
