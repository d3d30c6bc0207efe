"""Reading a user's own file. `tests/cli/test_scans.py` has every format under a model."""

import struct
import subprocess
import sys

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.transform import Rotation

from pvcap import PvcapError
from pvcap.geometry import downsample_to, voxel_downsample
from pvcap.geometry.orientation import AXES, rotation_to_z
from pvcap.io import boxes_in_file, read_scan
from pvcap.io.scans.formats import read_scan_file
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.reader import read_scan_with_notes

NARROW_ROOM = 2  # it looks as much like a room on its side
NO_TRANSFORM = {"up": "z", "units": "m", "align": False}
POINTS = [[0, 0, 0.5], [1.5, 0, 0], [0, 2, 0]]
COLOURS = [[255, 0, 0], [0, 128, 0], [7, 8, 9]]


@settings(max_examples=15)
@given(
    st.integers(0, 9),
    st.sampled_from("zy"),
    st.sampled_from([1, 100, 1000]),
    st.floats(-180, 180),
    st.floats(0, 6),
    st.sampled_from([0, 5e5]),
)
def test_any_frame_comes_back_upright_in_metres(
    db, tmp_path_factory, row, up, scale, yaw, tilt, offset
):
    scene = db[row]
    path = tmp_path_factory.getbasetemp() / "moved.npy"
    turned = Rotation.from_euler("zx", [yaw, tilt], degrees=True).apply(scene.xyz)
    xyz = (turned + offset) @ rotation_to_z(np.array(AXES[up])) * scale
    np.save(path, xyz)
    try:
        read = read_scan(path)
    except PvcapError as error:
        assert "could be up" in str(error) and row == NARROW_ROOM
        read = read_scan(path, up=up)
    sides = np.ptp(read.xyz, axis=0)
    true_sides = np.ptp(scene.xyz, axis=0)
    assert [*sorted(sides[:2]), sides[2]] == pytest.approx(
        [*sorted(true_sides[:2]), true_sides[2]], abs=0.2
    )
    assert np.corrcoef(read.xyz[:, 2], scene.xyz[:, 2])[0, 1] > 0.99
    centres = boxes_in_file(read, np.pad(read.xyz[:9], ((0, 0), (0, 3)))).centre
    assert centres == pytest.approx(xyz[:9], abs=1e-4 * scale, rel=0)


def test_what_is_unclear_is_asked_and_options_overrule(db, tmp_path):
    path = tmp_path / "a.npy"
    random = np.random.default_rng(0)
    np.save(path, db[0].xyz / 0.3048)
    with pytest.raises(PvcapError, match=r"a\.npy.*--units"):
        read_scan(path)
    assert read_scan(path, units="ft").xyz == pytest.approx(db[0].xyz, abs=0.1)
    assert np.corrcoef(read_scan(path, units="ft", up="-z").xyz[:, 2], db[0].xyz[:, 2])[0, 1] < -0.9
    np.save(path, trimesh.sample.sample_surface(trimesh.creation.box([3] * 3), 30_000, seed=0)[0])
    with pytest.raises(PvcapError, match="could be up"):
        read_scan(path)
    np.save(path, random.normal(size=(5000, 3)))
    with pytest.raises(PvcapError, match="Pass --up and --units"):
        read_scan_with_notes(path, ScanHints())
    np.save(path, np.float32(db[0].xyz + 5e6))
    with pytest.raises(PvcapError, match="double precision"):
        read_scan(path)


@pytest.mark.parametrize("shift", [0, 5e5])
def test_strays_and_zeros_change_nothing(db, tmp_path, shift):
    xyz = db[0].xyz + np.float64(shift)
    random = np.random.default_rng(0)
    strays = random.normal(shift, 15, (len(xyz) // 50, 3))
    np.save(tmp_path / "a.npy", np.vstack([xyz, strays, np.zeros((len(xyz) // 3, 3))]))
    scene, notes = read_scan_with_notes(tmp_path / "a.npy", ScanHints())
    assert "z up, in m" in notes[0] and "stray" in notes[-2]
    assert 0 <= len(scene.xyz) - len(xyz) < 5


def test_an_obj_as_scanners_write_it(tmp_path):
    rows = [
        f"v {x} {y} {z} {r} {g} {b}" for (x, y, z), (r, g, b) in zip(POINTS, COLOURS, strict=True)
    ]
    (tmp_path / "a.obj").write_text("\n".join([*rows, "mtllib gone.mtl", "f 1 2 3"]), "utf-8-sig")
    scene, notes = read_scan_with_notes(tmp_path / "a.obj", ScanHints.parse("z", "m"))
    assert scene.rgb.mean(axis=0) == pytest.approx(np.mean(COLOURS, axis=0), abs=2)
    assert "Could not find gone.mtl." in notes


def test_a_coarse_mesh_is_sampled_with_its_texture(tmp_path):
    image = Image.fromarray(np.uint8([[[255, 0, 0]] * 4] * 2 + [[[0, 0, 255]] * 4] * 2))
    uv = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    visual = trimesh.visual.TextureVisuals(uv, image=image)
    square = trimesh.Trimesh(
        np.pad(2 * uv, ((0, 0), (0, 1))), [[0, 1, 2], [0, 2, 3]], visual=visual
    )
    for name in ("a.glb", "a.obj"):
        square.export(tmp_path / name)
        scene = read_scan(tmp_path / name, **NO_TRANSFORM)
        assert len(scene.xyz) == pytest.approx(4 / 0.025**2, abs=2)
        assert np.histogram2d(*scene.xyz.T[:2], 8)[0].std() < 5
        assert ((scene.rgb[:, 0] > 0) == (scene.xyz[:, 1] > 1)).all()
        assert (scene.normal == [0, 0, 1]).all()


@pytest.mark.parametrize("order", ["little", "big"])
def test_a_binary_ply_with_faces_of_several_sizes(tmp_path, order):
    head = f"ply\nformat binary_{order}_endian 1.0\nelement face 2\n"
    head += "property list uchar int vertex_indices\nproperty float32 quality\nelement vertex 5\n"
    head += "".join(f"property double {axis}\n" for axis in "xyz") + "end_header\n"
    corners = 0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0, 2, 0, 0
    values = 3, 1, 4, 2, 0.5, 4, 0, 1, 2, 3, 0.5, *corners
    body = struct.pack("<>"[order == "big"] + "B3ifB4if15d", *values)
    (tmp_path / "a.ply").write_bytes(head.encode() + body)
    assert len(read_scan(tmp_path / "a.ply", **NO_TRANSFORM).xyz) == pytest.approx(2400, abs=2)
    (tmp_path / "a.ply").write_bytes(head.encode() + body[:-9])
    with pytest.raises(PvcapError, match="cut short"):
        read_scan(tmp_path / "a.ply")


@pytest.mark.parametrize(
    "text",
    [
        "0 0 0.5 255 0 0\n1.5 0 0 0 128 0\n0 2 0 7 8 9",
        "\ufeffR,G,B,X,Y,Z\r\n255,0,0,0,0,0.5\r\n0,128,0,1.5,0,0\r\n\r\n7,8,9,0,2,0\r\n",
        "//X;Y;Z;R;G;B\n3\n0;0;0,5;255;0;0\n1,5;0;0;0;128;0\n0;2;0;7;8;9\n",
        "3\n0 0 .5 -900 255 0 0\n1.5 0 0 12 0 128 0\nnan nan nan 0 0 0 0\n0 2 0 -3 7 8 9\n",
        ",x,y,z,red,green,blue,name\n0,0,0,0.5,255,0,0,a\n1,1.5,0,0,0,128,0,b\n2,0,2,0,7,8,9,c\n",
        "Id no\tR\tG\tB\tX (m)\tY (m)\tZ (m)\n7 255 0 0 0 0 .5\n8 0 128 0 1.5 0 0\n9 7 8 9 0 2 0",
        "2\n0 0 0,5 255 0 0\n1,5 0 0 0 128 0\n1\n0 2 0 7 8 9\n",
        "0\t0\t0.5\t65535\t0\t0\n1.5\t0\t0\t0\t32896\t0\n0\t2\t0\t1799\t2056\t2313\n",
        "0 0 0.5 0 0 1 1 0 0.001\n1.5 0 0 0 0 1 0 0.502 0\n0 2 0 0 1 0 0.028 0.031 0.035\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "a.XYZ").write_bytes(text.encode())
    scene = read_scan(tmp_path / "a.XYZ")
    assert (scene.xyz.tolist(), scene.rgb.tolist()) == (POINTS, COLOURS)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", b"", "is empty"),
        ("a.fbx", b"x", "ends in one of"),
        ("a.ply", b"ply\nformat ascii 1.0\nelement vertex 900000000\n", "limit is 20,000,000"),
        ("a.pcd", b"FIELDS x y z\nPOINTS 900000000\nDATA binary\n", "limit is 20,000,000"),
        ("a.off", b"OFF\n900000000 0 0\n", "limit is 20,000,000"),
        ("a.pts", b"900000000\n", "limit is 20,000,000"),
        ("a.npy", b"\x93NUMPY\x01\x00v\x00{'shape': (900000000, 3)}\n", "limit is 20,000,000"),
        ("a.pcd", b"FIELDS x y z\nPOINTS 0\nDATA ascii\n", "no points"),
        ("a.xyz", b"nan nan nan\n", "no points"),
        ("a.xyz", b"x y z\n1 2 3\n\n1 2\n4 5 6", "line 4 should have 3 columns"),
        ("a.xyz", b"1 2 3\n1 2 n/a\n4 5 6\n", "line 2 "),
        ("a.xyz", b"1 2 n/a\n4 5 6\n", "line 1 "),
        ("a.csv", b"x,y,z,red,green,blue\n1,2,3,n/a,5,6\n", "line 2 has no number for red"),
        ("a.csv", b"x,y,z\n#N/A,2,3\n4,5,6\n", "line 2 has something that is not a number"),
        ("a.csv", b"1,2,3\n#DIV/0!,2,3\n4,5,6\n", "line 2 .*#DIV/0!"),
        ("a.pts", b"3\n1 2 3\n", "declares 3 points"),
        ("a.off", b"OFF\n1 1 0\n0 0 0\n3 0 1 2\n", "does not have"),
        *((f"a.{kind}", b"<html>Not found</html>", "") for kind in ("obj", "glb", "laz", "npy")),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PvcapError, match=f"{name}.*{cause}"):
        read_scan(tmp_path / name)


@pytest.mark.parametrize("white", [1, 255, 65535])
def test_the_range_of_colours_is_judged_over_the_whole_file(tmp_path, white):
    table = np.zeros((40_000, 6))
    table[:, 3:] = white / 255  # so dark that on its own it could pass for another range
    table[-2:, 3:] = [[np.nan] * 3, [white] * 3]
    np.save(tmp_path / "a.npy", table)
    rgb = read_scan_file(tmp_path / "a.npy", None).rgb
    assert (rgb[:-2] == 1).all() and rgb[-2:].tolist() == [[0] * 3, [255] * 3]


def test_a_missing_extra_names_its_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    (tmp_path / "a.las").write_bytes(b"LASF")
    with pytest.raises(PvcapError, match=r'pip install ".\[formats\]"'):
        read_scan(tmp_path / "a.las")


def test_the_scan_readers_load_only_on_use():
    script = """
import sys
import pvcap.io.captions.scanrefer
assert "pvcap.io.scans" not in sys.modules
assert "read_scan" in dir(pvcap.io) and not hasattr(pvcap.io, "read_nothing")
assert all(callable(getattr(pvcap.io, name)) for name in pvcap.io.__all__)
assert "pvcap.io.scans" in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@given(st.integers(0, 2**32 - 1), st.floats(0.01, 3))
def test_downsampling_keeps_the_first_point_of_each_voxel(seed, side):
    xyz = np.random.default_rng(seed).normal(size=(500, 3))
    voxels = np.floor(xyz / side)
    rows, voxel_of_point = voxel_downsample(xyz, side)
    assert rows.tolist() == sorted(np.unique(voxels, axis=0, return_index=True)[1])
    assert (voxels[rows][voxel_of_point] == voxels).all()
    assert 20 < len(downsample_to(xyz, 100)[0]) <= 100
