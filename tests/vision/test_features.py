"""Databases with computed multiview features, and the models that learn from them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pvcap
from pvcap import PvcapError
from pvcap.db import build_database, open_store, verify
from pvcap.io import read_scan
from pvcap.train.presets import preset
from pvcap.train.run import train
from pvcap.vision.features import with_features
from pvcap.vision.patches import PatchEncoder
from pvcap.vision.recipe import FeatureSettings

VAL = "scene0002_00"
CONFIG = preset("tiny-multiview").updated({"model": {"multiview_channels": 8, "voxel": 0.15}})


@pytest.fixture(scope="module")
def settings(image_model):
    return FeatureSettings(model=str(image_model), channels=8, image_side=56)


@pytest.fixture(scope="module")
def featured(photographed_rooms, settings, tmp_path_factory):
    path = tmp_path_factory.mktemp("stores") / "db.zarr"
    return build_database(photographed_rooms, path, features=settings, val=VAL)


@pytest.fixture(scope="module")
def run(featured, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    return train(featured, CONFIG, folder, stages="mle", max_steps=2, device="cpu")


@pytest.fixture
def scans(photographed_rooms, tmp_path):
    """The scans of a copy of the rooms, which a test may spoil."""
    return shutil.copytree(photographed_rooms, tmp_path / "rooms") / "scans"


@pytest.fixture
def photos_encoded(monkeypatch):
    """A list that grows with each photo that an image model sees."""
    photos = []
    encode = PatchEncoder.encode
    monkeypatch.setattr(
        PatchEncoder, "encode", lambda self, image: photos.append(1) or encode(self, image)
    )
    return photos


def invert_photos(scan):
    for path in scan.glob("color/*"):
        Image.fromarray(255 - np.asarray(Image.open(path))).save(path)


def test_a_checkpoint_computes_the_features_that_it_learned(run, featured, photographed_rooms):
    folder = photographed_rooms / "scans" / VAL
    model = pvcap.load(run.folder.path, "cpu")
    scene = with_features(read_scan(folder), folder, model.feature_recipe)
    stored = featured[VAL].extras["multiview"]
    assert (stored.shape[1], stored.dtype) == (8, np.float16)
    assert 0.1 < stored.any(axis=1).mean() < 1
    assert (scene.extras["multiview"] == stored).all()
    assert "8 channels of dinov2" in (run.folder.path / "README.md").read_text()
    assert verify(featured.path) == []


def test_the_checkpoint_captions_a_folder_of_frames_by_its_photos(run, scans, shell):
    frames = scans / VAL
    [mesh] = frames.glob("*.ply")
    mesh = mesh.rename("room.ply")
    options = f"--checkpoint {run.folder.path} --min-score 0 --json"

    def scores(scan):
        [record] = json.loads(shell(f"pvcap caption {scan} {options}").stdout)["scans"]
        assert all(found["caption"] for found in record["objects"])
        return [found["score"] for found in record["objects"]]

    assert scores(frames)
    assert "chair" in shell(f"pvcap ground {frames} 'the chair' {options}").stdout
    assert "room.ply: has no photos" in shell(f"pvcap caption {mesh} {options}", 1).stderr
    frames = frames.rename("room")
    before = scores(mesh)
    invert_photos(frames)
    assert scores(mesh) != before
    shutil.rmtree(frames / "color")
    assert "has depth images and no photos" in shell(f"pvcap caption {mesh} {options}", 1).stderr


@pytest.mark.parametrize("mode", ["paper", "plausible"])
def test_pasted_objects_bring_their_features(featured, tmp_path, shell, mode):
    shell(f"pvcap-mix build {featured.path} --count 1 --mode {mode} -o frames.zarr")
    frames = open_store("frames.zarr")
    assert frames.manifest.features == featured.manifest.features
    frame = frames[0]
    assert frame.extras["multiview"][frame.instance >= 0].any()
    for object_id, (scan, source_id) in zip(frame.objects.ids, frame.objects.source, strict=True):
        source = featured[scan]
        expected = source.extras["multiview"][source.instance == source_id]
        assert (frame.extras["multiview"][frame.instance == object_id] == expected).all()


def test_the_projection_is_fitted_on_training_scans_alone(featured, scans, settings, build):
    invert_photos(scans / VAL)
    other = build(scans.parent, features=settings, val=VAL)
    assert other.manifest.features == featured.manifest.features
    assert (other[VAL].extras["multiview"] != featured[VAL].extras["multiview"]).any()

    moved = build(scans.parent, features=settings, val="scene0000_00")
    fresh = build_database(scans.parent, scans.with_name("new"), features=settings, val="*0000_00")
    assert moved.manifest.features == fresh.manifest.features != featured.manifest.features


def test_a_build_resumes_and_computes_only_what_changed(
    featured, scans, settings, build, photos_encoded
):
    depth_file = scans / VAL / "depth" / "1.png"
    whole = depth_file.read_bytes()
    depth_file.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(PvcapError, match=r"1\.png: image file is truncated"):
        build(scans.parent, features=settings, val=VAL)
    depth_file.write_bytes(whole)
    photos_encoded.clear()
    assert build(scans.parent, features=settings, val=VAL).fingerprint == featured.fingerprint
    assert len(photos_encoded) == 3

    invert_photos(scans / "scene0001_00")
    changed = build(scans.parent, features=settings, val=VAL)
    assert len(photos_encoded) == 6
    assert [changed.checksum(row) == featured.checksum(row) for row in range(3)] == [1, 0, 1]


def test_frames_may_lie_apart_but_not_be_missing(featured, scans, settings, build):
    apart = scans.parent / "frames" / "scene0001_00"
    apart.mkdir(parents=True)
    for name in ("color", "depth", "pose", "intrinsic"):
        (scans / "scene0001_00" / name).rename(apart / name)
    assert build(scans.parent, features=settings, val=VAL).fingerprint == featured.fingerprint
    shutil.rmtree(apart)
    with pytest.raises(PvcapError, match=r"(?s)scene0001_00.*has no photos.*--skip-bad"):
        build(scans.parent, features=settings, val=VAL)
    db = build(scans.parent, features=settings, val=VAL, skip_bad=True, spacing=0.2)
    assert db.names == ["scene0000_00", VAL]
    assert len(db[0].extras["multiview"]) == len(db[0].xyz) < len(featured[0].xyz) / 2


def test_a_store_with_other_features_is_refused(run, photographed_rooms, image_model, shell):
    build = f"pvcap-db build {photographed_rooms} --val {VAL} -o db.zarr"
    shell(f"{build} --features {image_model} --feature-channels 8 --feature-frames 1")
    evaluate = f"pvcap eval {run.folder.path} --db db.zarr"
    for command in (evaluate, f"pvcap train --db db.zarr --init {run.folder.path}"):
        assert "Build the database with --features-from" in shell(command, 1).stderr
    mismatch = shell("pvcap train --db db.zarr --preset tiny-multiview", 1)
    assert "--set model.multiview_channels=8" in mismatch.stderr
    shell(build)
    assert "has no features that pvcap computed" in shell(evaluate, 1).stderr
    assert '"features"' not in Path("db.zarr/zarr.json").read_text()  # which 0.2.0 would refuse
    shell(f"{build} --features-from {run.folder.path}")
    assert "CIDEr" in shell(evaluate).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--features {} --features-from indoor", "only one of"),
        ("--features-from indoor", "takes no features that pvcap computes"),
        ("--feature-channels 4", "go with --features"),
        ("--features {} --feature-frames 0", "max_frames"),
        ("--features {}", "gives 16 channels"),
    ],
)
def test_bad_options_are_refused(photographed_rooms, image_model, shell, options, cause):
    command = f"pvcap-db build {photographed_rooms} {options.format(image_model)}"
    assert cause in shell(command, 1).stderr


def test_stored_features_need_no_torch(featured):
    program = (
        "import sys; from pvcap.db import build_database, open_store; "
        f"open_store({str(featured.path)!r})[0].extras['multiview']; "
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
