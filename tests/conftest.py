import os
import shlex
import shutil
from dataclasses import replace
from functools import cache

import pytest
import torch
from filelock import FileLock
from hypothesis import settings
from pvcap_cli import db as db_cli
from pvcap_cli import main, mix
from typer.testing import CliRunner

from pvcap.db import build_database
from pvcap.synth import write_dataset
from pvcap.train.presets import preset
from pvcap.train.run import train

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

torch.backends.cudnn.allow_tf32 = False  # so that a GPU can be held to the CPU's tolerances
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    """Ten coarse rooms. Rooms 4 and 9 are the val split. Tests must not change them."""
    folder = tmp_path_factory.mktemp("rooms")
    write_dataset(folder, 10, spacing=0.07)
    return folder


@pytest.fixture(scope="session")
def db(rooms, tmp_path_factory):
    return build_database(rooms, tmp_path_factory.mktemp("stores") / "db.zarr")


@pytest.fixture(scope="session")
def tagged(db, tmp_path_factory):
    """The same scans, with extras that tell where each point came from."""
    scenes = (replace(s, extras={"home": s.xyz, "facing": s.normal, "colour": s.rgb}) for s in db)
    return build_database(scenes, tmp_path_factory.mktemp("stores") / "tagged.zarr")


@pytest.fixture(scope="session")
def one_room(tmp_path_factory):
    """A database of a room with a few large objects. Its raw scan is in `rooms`, beside it."""
    folder = tmp_path_factory.mktemp("one")
    write_dataset(folder / "rooms", 1, seed=39, spacing=0.05)
    return build_database(folder / "rooms", folder / "db.zarr")


@pytest.fixture(scope="session")
def learned(one_room, tmp_path_factory):
    """For a preset's name, a run that has learned that room by heart.

    The first of pytest's workers to ask trains it, and the others open the finished run.
    """
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent

    @cache
    def run(name):
        voxels = name == "tiny"
        changes = {
            "batch_size": 1,
            "mle": {"epochs": 400 if voxels else 300},
            "model": {"voxel": 0.1},
            "erasing": {"words": 0, "subject": 0, "reorder": 0},
            "hide_colour": 0,
            "hide_normals": 0.3 * voxels,
            "augment": {"mirror": 0, "quarter_turns": False, "yaw": 0, "scale": 0.06 * voxels},
        }
        config = preset(name).updated(changes)
        folder = shared / f"learned-{name}"
        with FileLock(shared / f"learned-{name}.lock"):
            return train(one_room, config, folder, stages="mle", device="cpu", resume=True)

    return run


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    programs = {"pvcap": main.app, "pvcap-db": db_cli.app, "pvcap-mix": mix.app}

    def run(line, status=0):
        program, *arguments = shlex.split(line)
        result = CliRunner().invoke(programs[program], arguments, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def contents():
    """Every file under a folder."""
    return lambda root: {
        p.relative_to(root): p.read_bytes() for p in root.rglob("*") if p.is_file()
    }


@pytest.fixture
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def own_rooms(rooms, tmp_path):
    """A copy of the rooms that a test may spoil."""
    return shutil.copytree(rooms, tmp_path / "rooms")


@pytest.fixture
def build(tmp_path):
    return lambda folder, **options: build_database(folder, tmp_path / "db.zarr", **options)


@pytest.fixture(scope="session")
def assert_same_scene():
    def check(a, b):
        assert (a.name, a.split, a.aligned) == (b.name, b.split, b.aligned)
        for name in ("xyz", "rgb", "normal", "instance", "semantic", "transform"):
            assert (getattr(a, name) == getattr(b, name)).all(), name
        for name in ("ids", "boxes", "classes"):
            assert (getattr(a.objects, name) == getattr(b.objects, name)).all(), name
        assert (a.objects.names, a.objects.source) == (b.objects.names, b.objects.source)
        assert a.objects.captions == b.objects.captions
        assert a.extras.keys() == b.extras.keys()
        assert all((a.extras[name] == b.extras[name]).all() for name in a.extras)

    return check
