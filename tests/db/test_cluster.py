"""Stores on an S3 server, and builds on a Ray cluster. The tests start both, on loopback."""

import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import fsspec
import pytest
import zarr
from torch.utils.data import DataLoader

from pvcap import PvcapError
from pvcap.augment import MixConfig, Mixer
from pvcap.db import build_database, open_store, remote, verify
from pvcap.db.storage import storage_at
from pvcap.db.writer import lock_for_writing
from pvcap.synth import write_dataset

PLAUSIBLE = MixConfig(mode="plausible", yaw=10)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(port, program, *arguments):
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            assert server.poll() is None, f"{program} did not start"
            yield
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    port = free_port()
    with (
        pytest.MonkeyPatch.context() as patch,
        serving(port, "moto_server", "-H", "127.0.0.1", "-p", port),
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("PVCAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        fsspec.filesystem("s3").mkdir("bucket")
        yield fsspec.filesystem("s3")


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    port, home = free_port(), tmp_path_factory.mktemp("home")
    # Without this file, Ray's head asks the clouds' metadata addresses which of them it is on.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    options = f"--head --block --port={port} --num-cpus=2 --node-ip-address=127.0.0.1"
    options += " --include-dashboard=false --disable-usage-stats --object-store-memory=100000000"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", uuid.uuid4().hex)
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: loopback alone
        with serving(port, "ray", "start", *options.split()):
            yield f"127.0.0.1:{port}"


@pytest.fixture
def url(s3):
    return f"s3://bucket/{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    write_dataset(folder / "rooms", 2, spacing=0.1)
    return folder / "rooms", build_database(folder / "rooms", folder / "db.zarr")


def test_one_worker_two_workers_and_ray_give_identical_stores(rooms, cluster, tmp_path, contents):
    stores = []
    for name, how in (("a", {"workers": 1}), ("b", {"workers": 2}), ("c", {"ray": cluster})):
        db = build_database(rooms, tmp_path / name / "db.zarr", **how)
        Mixer(db, PLAUSIBLE).write(tmp_path / name / "frames.zarr", 50, **how)
        stores.append(contents(tmp_path / name))
    assert stores[0] == stores[1] == stores[2]


def test_ray_writes_to_s3_what_one_process_writes_to_disk(
    small, cluster, s3, url, contents, assert_same_scene
):
    rooms, db = small
    built = build_database(rooms, f"{url}/db.zarr", ray=cluster)
    s3.invalidate_cache()
    files = s3.cat(s3.find(f"{url}/db.zarr"))
    assert {Path(key.partition("db.zarr/")[2]): data for key, data in files.items()} == contents(
        db.path
    )
    assert "pvcap" in zarr.open_group(f"{url}/db.zarr", mode="r").attrs
    Mixer(built, PLAUSIBLE).write(f"{url}/frames.zarr", 20, layouts_only=True, ray=cluster)
    assert_same_scene(open_store(f"{url}/frames.zarr")[17], Mixer(db, PLAUSIBLE).frame(17))


def test_a_wrong_address_is_an_error_at_once(small, tmp_path):
    with pytest.raises(PvcapError, match="No Ray cluster answers"):
        build_database(small[0], tmp_path / "db.zarr", ray=f"127.0.0.1:{free_port()}")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_store_on_s3_is_checked_mended_and_read_by_forked_workers(
    small, s3, url, monkeypatch, tmp_path, assert_same_scene
):
    rooms, db = small
    monkeypatch.setenv("PVCAP_CACHE", str(tmp_path))
    build_database(rooms, url)
    chunk = f"{url}/{db.manifest.parts[1].path}/xyz/c.0.0"
    s3.pipe(chunk, s3.cat(chunk)[::-1])
    assert verify(url) == [f"{chunk}: does not match its checksum"]
    with pytest.raises(PvcapError, match=chunk):
        open_store(url)[1]
    built = build_database(rooms, url)
    assert verify(url) == []
    for got, scene in zip(
        DataLoader(built, None, collate_fn=lambda s: s, num_workers=1, timeout=60), db, strict=True
    ):
        assert_same_scene(got, scene)
    (tmp_path / db.manifest.parts[1].path / "xyz" / "c.0.0").write_bytes(b"a damaged cache")
    assert_same_scene(open_store(url)[1], db[1])


def test_on_s3_only_one_writes_a_dead_writers_lock_lapses_and_others_files_stay(
    small, s3, url, monkeypatch
):
    monkeypatch.setattr(remote, "HEARTBEAT_SECONDS", 0.2)
    with (
        lock_for_writing(storage_at(url), "database"),
        pytest.raises(PvcapError, match="another process"),
    ):
        build_database(small[0], url)
    s3.pipe(f"{url}/write.lock", b"of a writer that was killed")
    assert build_database(small[0], url).manifest == small[1].manifest

    s3.pipe(f"{url}-other/notes.txt", b"keep")
    for place in (f"{url}-other", f"{url}-other/notes.txt"):
        with pytest.raises(PvcapError, match="left as it is"):
            build_database(small[0], place)
    with pytest.raises(PvcapError, match="no such store"):
        open_store(f"{url}-none")
    with pytest.raises(PvcapError, match="s3://no-bucket"):
        build_database(small[0], "s3://no-bucket/db.zarr")
