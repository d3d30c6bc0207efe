"""Zipped exports, and building a database from a folder of scans without labels."""

import io
import tempfile
import zipfile

import numpy as np
import pytest
from PIL import Image

from benchmarks.scan_files import write
from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.scans.formats import read_scan_file

MESH = "mtllib Küche.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl a\nf 1/1 2/1 3/1\n"
MATERIAL = "newmtl a\nmap_Kd textures/a.png\n"


def png(colour):
    buffer = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(buffer, "PNG")
    return buffer.getvalue()


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def temporary_folder(tmp_path, monkeypatch):
    folder = tmp_path / "deep/temporary"
    folder.mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("system", ["Linux", "macOS", "Windows"])
def test_an_export_gives_its_finished_mesh_with_its_texture(tmp_path, temporary_folder, system):
    files = {
        "__MACOSX/Scan/._textured_output.obj": "litter",
        "Scan/.DS_Store": "litter",
        "Scan/README.txt": "1 2 3",
        "Scan/cloud.xyz": "1 2 3",
        "Scan/export.obj": "v 5 5 5",
        "Scan/textured_output.obj": MESH,
        "Scan/K__che.mtl": MATERIAL,
        "Scan/textures/a.png": png((9, 99, 199)),
        "Scan/../../../outside.png": "never written",
    }
    if system == "Windows":
        files = {name.replace("/", "\\"): content for name, content in files.items()}
    if system != "macOS":
        files = {name.replace("__che", "üche"): content for name, content in files.items()}
    path = zipped(tmp_path / "room.zip", files)
    path.write_bytes(path.read_bytes().replace(b"K__che", "Küche".encode()))  # without the flag
    surface = read_scan_file(path, None)
    assert surface.rgb.tolist() == [[9, 99, 199]] * 3
    assert surface.notes == [
        "Read Scan/textured_output.obj from it, and not Scan/export.obj, Scan/cloud.xyz."
    ]
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]
    assert not list(temporary_folder.iterdir())


def test_an_absolute_name_stays_in_the_temporary_folder(tmp_path, temporary_folder):
    path = zipped(tmp_path / "a.zip", {f"{tmp_path}/points.csv": "7,1,2,3"})
    assert read_scan_file(path, ["id", "x", "y", "z"]).xyz.tolist() == [[1, 2, 3]]
    assert not (tmp_path / "points.csv").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a/kitchen.obj": MESH, "b/hall.obj": MESH}, r": holds 2 scans \(a/kitchen.obj, b/hall"),
        ({"photo.jpg": "", "inner.zip": ""}, ": holds no file that ends in one of .glb"),
        ({"scan/a.ply": "<html>"}, ".scan.a.ply: not a readable PLY file"),
        ({"a.obj": MESH, "a.png": "x" * 2000}, ": its scan unpacks to"),
        ({f"{index}.json": "" for index in range(4)}, ": holds 4 files, and the limit is 3"),
    ],
)
def test_a_zip_that_gives_no_scan_says_why(tmp_path, monkeypatch, files, message):
    monkeypatch.setattr("pvcap.io.scans.archives.MAX_SCAN_BYTES", 2000)
    monkeypatch.setattr("pvcap.io.scans.archives.MAX_ARCHIVE_FILES", 3)
    with pytest.raises(PvcapError, match=f"room.zip{message}"):
        read_scan(zipped(tmp_path / "room.zip", files))


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [(8, 1, "password"), (10, 9, "compression"), (16, 0, "damaged"), (0, 0, "damaged")],
)
def test_a_zip_that_cannot_be_unpacked_says_why(tmp_path, offset, value, cause):
    path = zipped(tmp_path / "a.zip", {"a.obj": MESH})
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") + offset] = value  # in the file's entry in the directory
    path.write_bytes(data)
    with pytest.raises(PvcapError, match=rf"a\.zip: .*{cause}"):
        read_scan(path)


def test_a_folder_of_scans_is_built_as_caption_reads_them(db, tmp_path, build):
    folder = tmp_path / "scans"
    scene = db[0]
    y_up_mm = 1000 * scene.xyz[:, [0, 2, 1]] * [1, 1, -1]
    for name in ("a/room.e57", "a/room.xyz", "b/room.xyz"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, y_up_mm, scene.rgb, None)
    zipped(folder / "hall.zip", {"points.xyz": (folder / "b/room.xyz").read_bytes()})
    zipped(folder / "photos.zip", {"a.png": png("red"), "notes.txt": "1 2 3"})
    (folder / "notes.txt").write_text("Scanned on Monday")
    built = build(folder)
    assert built.names == ["a_room", "b_room", "hall"]
    for stored, name in zip(built, ("a/room.e57", "b/room.xyz", "hall.zip"), strict=True):
        read = read_scan(folder / name)
        assert (stored.xyz == read.xyz).all() and (stored.rgb == read.rgb).all()
        assert np.allclose(stored.transform, read.transform) and not stored.labelled


def test_a_rebuild_sees_a_new_texture(tmp_path, build):
    folder = tmp_path / "scans"
    (folder / "textures").mkdir(parents=True)
    (folder / "a.obj").write_text(MESH, "utf-8")
    (folder / "Küche.mtl").write_text(MATERIAL)
    for colour in ([9, 9, 9], [200, 10, 70]):
        (folder / "textures/a.png").write_bytes(png(tuple(colour)))
        assert build(folder, up="z", units="m")[0].rgb[0].tolist() == colour


def test_zips_and_meshes_beside_a_dataset_change_nothing(db, own_rooms, build):
    zipped(own_rooms / "download.zip", {"a.obj": MESH})
    (own_rooms / "broken.zip").write_bytes(b"PK\x03\x04")
    (own_rooms / "preview.stl").write_text("solid")
    assert build(own_rooms).fingerprint == db.fingerprint
