"""A build reads only what it must, and no interruption costs the earlier store or finished work."""

import errno
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

from pvcap import PvcapError
from pvcap.augment import MixConfig, Mixer
from pvcap.db import build_database, open_store, verify
from pvcap.io.datasets.scannet import MESH, ScanNetScan
from pvcap.synth import write_dataset

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


@pytest.fixture
def reads(monkeypatch):
    """The names of the scans that are read."""
    names = []
    read = ScanNetScan.read

    def recording_read(scan, label_set):
        names.append(scan.name)
        return read(scan, label_set)

    monkeypatch.setattr(ScanNetScan, "read", recording_read)
    return names


def test_a_second_build_reads_only_new_and_changed_scans(
    own_rooms, build, reads, tmp_path, contents
):
    scans = own_rooms / "scans"
    (scans / "scene0002_00").rename(tmp_path / "later")
    build(own_rooms)
    (tmp_path / "later").rename(scans / "scene0002_00")
    shutil.rmtree(scans / "scene0003_00")
    changed = scans / "scene0005_00" / "scene0005_00.aggregation.json"
    before = changed.stat()
    changed.write_text(changed.read_text().replace('"door"', '"desk"'))
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and time
    (scans / "scene0006_00" / "scene0006_00.txt").touch()
    reads.clear()
    built = build(own_rooms)
    assert reads == ["scene0002_00", "scene0005_00"]
    assert "door" not in built["scene0005_00"].objects.names
    assert contents(built.path) == contents(build_database(own_rooms, tmp_path / "fresh.zarr").path)


def test_a_bad_scan_is_named_and_costs_no_finished_work(own_rooms, build, reads, db):
    mesh = own_rooms / "scans" / "scene0001_00" / f"scene0001_00{MESH}"
    whole = mesh.read_bytes()
    mesh.write_bytes(whole[:1000])
    with pytest.raises(PvcapError, match=rf"(?s){mesh.name}.*9 other scans is kept"):
        build(own_rooms)
    reads.clear()
    partial = build(own_rooms, skip_bad=True)
    assert len(partial) == 9 and any(mesh.name in note for note in partial.manifest.notes)
    mesh.write_bytes(whole)
    assert build(own_rooms).manifest == db.manifest
    assert reads == ["scene0001_00"] * 2


@pytest.fixture(scope="module", params=["database", "frames"])
def job(request, tmp_path_factory, contents):
    """An earlier store; a build that changes it; and the files that this build should leave."""
    folder = tmp_path_factory.mktemp("job")
    write_dataset(folder / "rooms", 3, spacing=0.15)
    db = build_database(folder / "rooms", folder / "db.zarr")

    def run(path, version=1):
        if request.param == "database":
            return build_database(
                folder / "rooms", path, label_set=["scanrefer18", "scannet18"][version]
            )
        return Mixer(db, MixConfig(mode="plausible", seed=version)).write(path, 40)

    earlier, wanted = run(folder / "earlier.zarr", 0), run(folder / "wanted.zarr")
    return folder, earlier, run, wanted, contents(wanted.path)


def at_call(number, action):
    """Act when this process has made that many calls into C from our storage code and pathlib's."""
    calls = iter(range(sys.maxsize))

    def watch(frame, event, _):
        if event == "c_call" and frame.f_code.co_filename.endswith(
            ("storage.py", "pathlib.py", "shutil.py")
        ):
            watch.count = next(calls)
            if watch.count == number:
                action()

    sys.setprofile(watch)
    return watch


def test_killed_at_50_random_moments_a_build_never_lies_and_always_resumes(job, contents):
    folder, earlier, run, wanted, files = job
    path, outcomes = folder / "killed.zarr", set()
    shutil.copytree(earlier.path, path)
    watch = at_call(-1, None)
    run(path)
    sys.setprofile(None)
    for turn, moment in enumerate(random.Random(0).sample(range(watch.count), 50)):
        shutil.rmtree(path)
        if turn % 5:
            shutil.copytree(earlier.path, path)
        else:
            moment //= 3  # a first build has less to do
        if (child := os.fork()) == 0:
            try:
                at_call(moment, lambda: os.kill(os.getpid(), signal.SIGKILL))
                run(path)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        try:
            manifest = open_store(path).manifest
        except PvcapError:
            assert turn % 5 == 0
            outcomes.add("none")
        else:
            assert verify(path) == [] and manifest in (earlier.manifest, wanted.manifest)
            outcomes.add(manifest.fingerprint)
        assert contents(run(path).path) == files
    assert outcomes == {"none", earlier.fingerprint, wanted.fingerprint}


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()]
)
@pytest.mark.parametrize("writes", [0, 15, 50])
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_store_whole(
    job, monkeypatch, contents, fault, writes
):
    folder, earlier, run, _, files = job
    path = folder / "stopped.zarr"
    shutil.rmtree(path, ignore_errors=True)
    shutil.copytree(earlier.path, path)
    write, left = Path.write_bytes, iter(range(writes))

    def failing(path, data):
        if next(left, None) is None:
            write(path, data[: len(data) // 2])
            raise fault
        write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", failing)
        with pytest.raises((PvcapError, KeyboardInterrupt), match=getattr(fault, "strerror", None)):
            run(path)
    assert verify(path) == [] and open_store(path).manifest == earlier.manifest
    assert not list(path.rglob("draft-*"))
    assert contents(run(path).path) == files


def test_a_build_leaves_what_people_put_in_its_store(db, rooms, tmp_path):
    path = shutil.copytree(db.path, tmp_path / "db.zarr")
    mine = [path / "notes.txt", path / "parts" / "mine" / "a.txt", path / "draft-paper" / "a.txt"]
    for file in mine:
        file.parent.mkdir(exist_ok=True)
        file.write_text("keep")
    build_database(rooms, path, label_set="scannet18")
    assert [file.read_text() for file in mine] == ["keep"] * 3
