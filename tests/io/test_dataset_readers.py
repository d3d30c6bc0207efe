"""The contract of every dataset reader, and readers that come from outside the package."""

import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from pvcap import PvcapError
from pvcap.config import Config
from pvcap.db import build_database, export, open_store
from pvcap.io import make_scene
from pvcap.io.datasets import (
    DATASET_READERS,
    Assumption,
    DatasetFolder,
    DatasetReader,
    ScanContents,
    ScanFiles,
)
from pvcap.io.datasets.file_listing import list_files
from pvcap.labels import LabelSet
from pvcap.scene import Caption
from tests.io import field_layouts

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ["scene0000_00", "scene0001_00"]


def write_scannet(db, rooms, folder):
    for name in NAMES:
        shutil.copytree(rooms / "scans" / name, folder / name)
    shutil.copy(rooms / "scannetv2-labels.combined.tsv", folder)


def write_mmdet3d(db, rooms, folder):
    for name in NAMES:
        scene = db[name]
        arrays = {
            "points": np.hstack([scene.xyz, scene.rgb], dtype=np.float32),
            "semantic_mask": scene.semantic.astype(np.int64),
            "instance_mask": scene.instance.astype(np.int64) + 1,
        }
        for subfolder, array in arrays.items():
            (folder / subfolder).mkdir(parents=True, exist_ok=True)
            array.tofile(folder / subfolder / f"{name}.bin")


def write_boxes(db, rooms, folder):
    export(db, folder, "scanrefer", len(NAMES))
    for path in list(folder.iterdir()):
        if not path.name.endswith("_bbox.npy"):
            path.unlink()


def write_export(format):
    def write(db, rooms, folder):
        export(db, folder, format, len(NAMES))

    return write


def write_each(write_scan, *paths):
    return lambda db, rooms, folder: [
        write_scan(folder / path, db[name]) for path, name in zip(paths, NAMES, strict=True)
    ]


# Every entry of DATASET_READERS needs a function here that writes the scans NAMES in its layout.
# If the layout changes their names, labels or ids, it returns the scenes that are then wanted.
LAYOUT_WRITERS = {
    "scannet": write_scannet,
    "votenet": write_export("votenet"),
    "3rscan": write_each(field_layouts.write_3rscan_scan, "0cac75b0-8d6f", "0cac75b1-8d6f"),
    "arkitscenes": write_each(field_layouts.write_arkitscenes_video, "40753679", "40753686"),
    "scannetpp": write_each(field_layouts.write_scannetpp_scan, "0a5c013435", "7b6477cb95"),
    "pointcept": write_export("pointcept"),
    "mmdet3d": write_mmdet3d,
    "s3dis": write_each(field_layouts.write_s3dis_room, "Area_1/WC_1", "Area_2/WC_1"),
    "ply": write_export("ply"),
    "zarr": write_export("zarr"),
    "boxes": write_boxes,
}


@pytest.fixture(scope="module", params=list(DATASET_READERS))
def layout(request, db, rooms, tmp_path_factory):
    """A reader's name, a folder in its layout, and the scenes that it holds, by name."""
    assert request.param in LAYOUT_WRITERS, f"Add a writer of the layout {request.param}."
    folder = tmp_path_factory.mktemp("layout") / "data"
    scenes = LAYOUT_WRITERS[request.param](db, rooms, folder) or [db[name] for name in NAMES]
    return request.param, folder, {scene.name: scene for scene in scenes}


def test_a_reader_finds_whole_scans_that_survive_pickling(layout):
    name, folder, wanted_scenes = layout
    reader = DATASET_READERS.lookup(name)()
    assert reader.looks_for and isinstance(reader.config, reader.config_class)
    assert list(reader.find_scans(DatasetFolder(folder, []))) == []
    scans = reader.find_scans(DatasetFolder(folder, list(list_files(folder))))
    assert sorted(scan.name for scan in scans) == list(wanted_scenes)
    for scan in pickle.loads(pickle.dumps(scans)):
        assert scan.labelled and scan.missing_files() == []
        wanted = wanted_scenes[scan.name]
        scene = replace(scan, thinning=None).read(wanted.label_set).scene
        assert (scene.name, scene.label_set) == (wanted.name, wanted.label_set)
        assert (scene.xyz.dtype, scene.instance.dtype) == (np.float32, np.int32)
        assert (scene.semantic.dtype, scene.objects.boxes.dtype) == (np.int16, np.float32)
        assert scene.objects.ids.tolist() == wanted.objects.ids.tolist()
        assert scene.objects.classes.tolist() == wanted.objects.classes.tolist()
        np.testing.assert_allclose(scene.objects.boxes, wanted.objects.boxes, atol=1e-4)
        if len(scene.xyz):
            assert (scene.instance == wanted.instance).all()


def test_naming_a_reader_builds_what_the_sweep_does_and_reads_nothing_twice(layout, build, caplog):
    name, folder, _ = layout
    swept = build(folder).manifest
    with caplog.at_level("INFO", "pvcap"):
        assert build(folder, reader=name).manifest == swept
    assert "Read 0 scans. 2 were unchanged." in caplog.text


def test_the_programs_help_names_every_reader(shell):
    help_text = shell("pvcap-db build --help").stdout.partition("--reader")[2].partition("--")[0]
    assert [name for name in DATASET_READERS if name not in help_text] == []


def test_a_named_reader_overrules_the_order_of_the_table(db, rooms, tmp_path, build):
    folder = tmp_path / "data"
    write_scannet(db, rooms, folder)
    export(db, folder, "pointcept", 1)
    assert build(folder).names == NAMES
    [scene] = build(folder, reader="pointcept")
    assert not scene.aligned
    with pytest.raises(PvcapError, match=r"no scans\. MMDet3DReader looks for points/"):
        build(folder, reader="mmdet3d")
    with pytest.raises(PvcapError, match=r"no dataset reader 'nyu'\. Choose from scannet"):
        build(folder, reader="nyu")
    with pytest.raises(PvcapError, match="are for PLY files"):
        build(folder, up="y")
    with pytest.raises(PvcapError, match="only captions, val and hold_out apply"):
        build([db[0]], reader="ply")


@pytest.fixture
def npz_folder(db, tmp_path):
    """Three scans in the layout of examples/my_reader.py, of which the last is for validation."""
    for row, split in enumerate(["train", "train", "val"]):
        scene = db[row]
        is_label = [scene.semantic == nyu40_label for nyu40_label in (2, 1, 5)]
        (tmp_path / "npz" / split).mkdir(parents=True, exist_ok=True)
        np.savez(
            tmp_path / "npz" / split / f"room{row}.npz",
            xyz=scene.xyz,
            rgb=scene.rgb,
            semantic=np.select(is_label, [0, 1, 2], 3),
            instance=scene.instance,
        )
    return tmp_path / "npz"


def test_the_example_reader_builds_on_workers_and_again_when_it_is_edited(db, npz_folder, tmp_path):
    source = Path(shutil.copy(EXAMPLES / "my_reader.py", tmp_path))
    search_path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-c", "from pvcap_cli.db import app; app()", "build", npz_folder]
    command += ["-o", tmp_path / "db.zarr", "--reader", "my_reader:NpzReader"]

    def run(*options):
        subprocess.run(
            [*command, *options], env=os.environ | {"PYTHONPATH": search_path}, check=True
        )
        return open_store(tmp_path / "db.zarr")

    built = run("--workers", "2")
    assert built.label_set.classes == ("chair", "other")
    assert [scene.split for scene in built] == ["train", "train", "val"]
    assert (built["room1"].instance == db[1].instance).all()
    np.testing.assert_allclose(built["room1"].objects.boxes, db[1].objects.boxes, atol=1e-4)

    source.write_text(source.read_text().replace("**arrays", "aligned=True, **arrays"))
    assert run()["room1"].aligned


def test_an_outside_readers_bad_file_is_named_and_can_be_skipped(npz_folder, build, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    path = npz_folder / "train" / "room0.npz"
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(PvcapError, match=r"room0\.npz: not a scan that NpzScan can read"):
        build(npz_folder, reader="my_reader:NpzReader")
    assert len(build(npz_folder, reader="my_reader:NpzReader", skip_bad=True)) == 2
    with pytest.raises(PvcapError, match="is no dataset reader"):
        build(npz_folder, reader="my_reader:NpzScan")
    with pytest.raises(PvcapError, match="Cannot import no_such_reader"):
        build(npz_folder, reader="no_such_reader:Reader")


LABELS = LabelSet.named(["floor", "crate"])


class CrateConfig(Config):
    size: float = 1.0


@dataclass(frozen=True, kw_only=True)
class CrateScan(ScanFiles):
    size: float
    finish: object

    def read(self, label_set):
        xyz = np.random.default_rng(0).random((300, 3)) * self.size
        ones = np.ones(300, int)
        scene = make_scene(self.name, xyz, semantic=ones, instance=ones, label_set=label_set)
        caption = Caption("", 1, "mine", "0", "a crate", ("a", "crate"))
        return self.finish(replace(scene, objects=replace(scene.objects, caption_table=(caption,))))


class CrateReader(DatasetReader):
    """One scan of one crate. `finish` makes the result of reading it from its scene."""

    config_class = CrateConfig

    def __init__(self, config=None, finish=ScanContents, **scan_fields):
        super().__init__(config)
        self.scan_fields = {"name": "a", "label_set": LABELS, "finish": finish} | scan_fields

    def find_scans(self, folder):
        return [CrateScan(path=folder.root, size=self.config.size, **self.scan_fields)]


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty"


def test_an_outside_reader_has_settings_splits_and_captions(empty, build):
    first = build(empty, reader=CrateReader(split="val"))
    assert (first[0].split, first[0].objects.captions) == ("val", [["a crate"]])
    assert build(empty, reader=CrateReader(split="val")).manifest == first.manifest
    assert build(empty, reader=CrateReader(CrateConfig(size=3)))[0].xyz.max() > 2


@pytest.mark.parametrize(
    ("reader", "cause"),
    [
        (CrateReader(finish=lambda scene: scene), "must return ScanContents"),
        (CrateReader(finish=lambda scene: ScanContents(replace(scene, name="b"))), "must name"),
        (CrateReader(finish=lambda scene: ScanContents(replace(scene, split="val"))), "Pass split"),
        (CrateReader(finish=lambda scene: ScanContents(replace(scene, rgb=scene.xyz[1:]))), "rgb"),
        (CrateReader(name="../a"), "not fit for a file"),
        (CrateReader(split="dev"), "not one of train"),
        (CrateReader(label_set=None), "nothing says what its labels mean"),
        (CrateReader, "a name or an instance"),
    ],
)
def test_an_outside_readers_mistakes_are_explained(empty, build, reader, cause):
    with pytest.raises(PvcapError, match=cause):
        build(empty, reader=reader)


@pytest.mark.parametrize(
    ("assumption", "keeps_captions"),
    [
        (Assumption.CROPPED_BY_BOXES, True),
        (Assumption.UNLABELLED_INSTANCES_DROPPED, True),
        (Assumption.CROPPED_BY_BOXES_WITHOUT_IDS, False),
        (Assumption.CLUSTERED_BY_LABEL, False),
    ],
)
def test_captions_are_left_out_where_pvcap_numbered_the_objects(
    empty, tmp_path, assumption, keeps_captions
):
    reader = CrateReader(finish=lambda scene: ScanContents(scene, assumption=assumption))
    for _ in ("read", "reused from its receipt"):
        built = build_database(empty, tmp_path / "db.zarr", reader=reader)
        assert bool(built.manifest.corpora) == keeps_captions
        assert f"In 1 scan, {assumption.value}." in built.manifest.notes
