"""What each release wrote still opens. Its archive was made by that release, from three procedural
rooms, and `expected.json` has what that release read from it.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import xxhash

import pvcap
from pvcap.augment import MixConfig, Mixer
from pvcap.db import open_store, summarise, verify


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def release(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path, json.loads((tmp_path / "expected.json").read_text())


def digest(scene):
    objects = scene.objects
    arrays = *scene.arrays.values(), scene.transform, objects.ids, objects.boxes, objects.classes
    facts = [
        scene.name,
        scene.split,
        scene.aligned,
        objects.names,
        objects.source,
        objects.captions,
    ]
    return xxhash.xxh3_64_hexdigest(b"".join(map(bytes, arrays)) + json.dumps(facts).encode())


def test_stores_read_the_same(release):
    folder, expected = release
    for path in (folder / name for name in expected if name != "model"):
        store = open_store(path)
        assert verify(path) == []
        assert summarise(store)["fingerprint"] == expected[path.name]["fingerprint"]
        assert list(map(digest, store)) == expected[path.name]["scenes"]


def test_the_same_settings_mix_the_same_frames_and_keep_their_labels(release):
    folder, expected = release
    mixer = Mixer(folder / "db.zarr", MixConfig(seed=3))
    assert [digest(mixer.frame(index)) for index in range(5)] == expected["layouts.zarr"]["scenes"]
    again = mixer.write(folder / "frames.zarr", 2)
    assert list(map(digest, again)) == expected["frames.zarr"]["scenes"]
    assert again.manifest.corpora["teacher"] > 0


def test_an_old_database_serves_the_plausible_mode(release, assert_same_scene):
    mixer = Mixer(release[0] / "db.zarr", MixConfig(mode="plausible"))
    frames = mixer.write(release[0] / "new.zarr", 4, layouts_only=True)
    assert sum(len(frame.objects) for frame in frames) > 8
    assert_same_scene(frames[3], mixer.frame(3))


def test_checkpoints_say_the_same(release):
    folder, expected = release
    model = pvcap.load(folder / "model.safetensors", "cpu")
    found = model.caption(open_store(folder / "db.zarr")[0], min_score=0.02, checked=False)
    np.testing.assert_allclose(found.boxes[:3], expected["model"]["boxes"], atol=1e-3)
    assert list(found.captions[:3]) == expected["model"]["captions"]
