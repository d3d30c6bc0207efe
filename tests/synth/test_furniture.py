"""Furniture from parts, and from a user's files."""

import zipfile

import numpy as np
import pytest
import trimesh

from pvcap import PvcapError
from pvcap.label_names import INDOOR
from pvcap.synth import write_database
from pvcap.synth.furniture import OBJECT_KINDS, AssetCatalogue
from pvcap.synth.furniture.model_files import pack_models, unpack_models
from pvcap.synth.rng import ScalarRNG

CATALOGUE = """id#1=Scopia#chair3
name#1=Chaise longue à dossier
model#1=/scopia/chair.obj
width#1=50
depth#1=60
height#1=90
modelRotation#1=1 0 0 0 0 1 0 -1 0
id#2=Scopia#of_no_known_kind
model#2=/scopia/absent.obj
"""


def wedge():
    """With y up and facing +z: high at the back, like a chair."""
    corners = [[x, y, z] for x in (0, 1) for y, z in ((0, 0), (0, 1), (2, 0))]
    return trimesh.Trimesh(corners, [[0, 1, 2], [3, 4, 5], [1, 2, 5], [1, 4, 5]], process=False)


@pytest.mark.parametrize("name", [name for name, kind in OBJECT_KINDS.items() if kind.build])
def test_an_asset_is_above_the_floor_with_its_back_to_the_wall(name):
    assert name in INDOOR or name == "equipment"
    catalogue = AssetCatalogue(ScalarRNG(0), {})
    for asset in (catalogue.make(name) for _ in range(10)):
        (left, right), (back, _), (bottom, _) = asset.extent
        assert left < 0 < right and -0.3 < back < 0.25 and bottom > -0.15
        assert asset.faces.max() < len(asset.vertices) and asset.name == name


def test_libraries_and_folders_give_upright_assets_of_the_right_size(tmp_path):
    lying = wedge().apply_transform(trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    (tmp_path / "in" / "Office_Chair").mkdir(parents=True)
    wedge().export(tmp_path / "in" / "Office_Chair" / "mine.glb")
    with zipfile.ZipFile(tmp_path / "in" / "library.sh3f", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", CATALOGUE.encode("latin-1"))
        archive.writestr("scopia/chair.obj", lying.export(file_type="obj"))

    models = unpack_models(pack_models(tmp_path / "in", tmp_path, 1))
    [chair], [office_chair] = models["chair"], models["office chair"]
    np.testing.assert_allclose(chair.extent, [[-0.25, 0.25], [0, 0.6], [0, 0.9]], atol=1e-6)
    assert office_chair.height == pytest.approx(1.0)
    for asset in (chair, office_chair):
        assert asset.vertices[asset.vertices[:, 2].argmax(), 1] == pytest.approx(0, abs=1e-6)

    plain, furnished = (
        write_database(tmp_path / name, 8, spacing=0.1, unusual=True, furniture=folder)
        for name, folder in (("a.zarr", None), ("b.zarr", tmp_path / "in"))
    )
    assert plain.fingerprint != furnished.fingerprint


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("notes.txt", "holds no furniture"),
        ("bad.sh3f", r"bad\.sh3f: not a Sweet Home 3D library"),
        ("chair/bad.obj", r"bad\.obj: not a readable mesh"),
    ],
)
def test_bad_furniture_is_named_before_anything_is_written(tmp_path, file, cause):
    (tmp_path / "in" / "chair").mkdir(parents=True)
    (tmp_path / "in" / file).write_text("nothing")
    with pytest.raises(PvcapError, match=cause):
        write_database(tmp_path / "rooms.zarr", 1, furniture=tmp_path / "in")
    assert not (tmp_path / "rooms.zarr").exists()
