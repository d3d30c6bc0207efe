"""E57 files, written with libE57Format."""

import numpy as np
import pye57
import pytest
from pye57 import libe57
from scipy.spatial.transform import Rotation

from pvcap import PvcapError
from pvcap.io import read_scan
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.reader import read_scan_with_notes

AS_IT_IS = {"up": "z", "units": "m", "align": False}
CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]
COLOURS = ["colorRed", "colorGreen", "colorBlue"]


def write_e57(path, *stations):
    """Each station is its columns by name, and numbers by paths such as `pose/rotation/w`."""
    with pye57.E57(str(path), "w") as e57:
        file = e57.image_file
        for columns, numbers in stations:
            station = libe57.StructureNode(file)
            e57.data3d.append(station)
            for name, value in numbers.items():
                node = station
                *parents, leaf = name.split("/")
                for parent in parents:
                    if not node.isDefined(parent):
                        node.set(parent, libe57.StructureNode(file))
                    node = node[parent]
                kind = libe57.IntegerNode if isinstance(value, int) else libe57.FloatNode
                node.set(leaf, kind(file, value))
            prototype = libe57.StructureNode(file)
            buffers = libe57.VectorSourceDestBuffer()
            arrays = {name: np.array(column, float) for name, column in columns.items()}
            for name, array in arrays.items():
                if name in CARTESIAN:  # in tenths of a millimetre, as scanners store them
                    prototype.set(name, libe57.ScaledIntegerNode(file, 0, -(10**6), 10**6, 1e-4))
                elif name in SPHERICAL:
                    prototype.set(name, libe57.FloatNode(file, 0.0))
                else:
                    prototype.set(name, libe57.IntegerNode(file, 0, 0, 65535))
                buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
            points = libe57.CompressedVectorNode(file, prototype, libe57.VectorNode(file, True))
            station.set("points", points)
            writer = points.writer(buffers)
            writer.write(len(array))
            writer.close()


def named(names, rows):
    return dict(zip(names, np.transpose(rows), strict=True))


def colour_limits(low, high):
    ends = {"Minimum": low, "Maximum": high}
    return {f"colorLimits/{name}{end}": ends[end] for name in COLOURS for end in ends}


def test_stations_are_joined_by_their_poses(db, tmp_path):
    scene = db[0]
    first, second = np.array_split(np.arange(len(scene.xyz)), 2)
    rotation = Rotation.from_euler("zyx", [70, 3, -2], degrees=True)
    position = np.array([1.0, -2.0, 1.5])
    pose = dict(zip([f"pose/rotation/{axis}" for axis in "xyzw"], rotation.as_quat(), strict=True))
    pose |= dict(zip([f"pose/translation/{axis}" for axis in "xyz"], position, strict=True))
    x, y, z = rotation.inv().apply(scene.xyz[second] - position).T
    spherical = [np.sqrt(x**2 + y**2 + z**2), np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]
    write_e57(
        tmp_path / "a.e57",
        (named(CARTESIAN, scene.xyz[first]) | named(COLOURS, scene.rgb[first]), {}),
        (
            dict(zip(SPHERICAL, spherical, strict=True))
            | named(COLOURS, scene.rgb[second] * 257.0),
            pose | colour_limits(0, 65535),
        ),
    )
    read = read_scan(tmp_path / "a.e57", **AS_IT_IS)
    assert np.abs(read.xyz - scene.xyz).max() < 1e-4
    assert (read.rgb == scene.rgb).all()


@pytest.mark.parametrize(
    ("fields", "state"),
    [(CARTESIAN, "cartesianInvalidState"), (SPHERICAL, "sphericalInvalidState")],
)
def test_invalid_points_and_colours_are_left_out(tmp_path, fields, state):
    columns = named(fields, [[1, 0, 0], [2, 0, 0], [3, 0, 0], [4, 0, 0]])
    columns |= named(COLOURS, [[100, 200, 151]] * 4)
    columns |= {state: [0, 1, 2, 0], "isColorInvalid": [0, 0, 0, 1]}
    nothing_valid = columns | {state: [2] * 4}
    write_e57(tmp_path / "a.e57", (columns, colour_limits(100, 1120)), (nothing_valid, {}))
    scene, notes = read_scan_with_notes(tmp_path / "a.e57", ScanHints.parse("z", "m"), align=False)
    assert scene.xyz.tolist() == [[1, 0, 0], [4, 0, 0]]
    assert scene.rgb.tolist() == [[0, 25, 13], [128, 128, 128]]
    assert "Left out 6 points marked as invalid." in notes


def test_bad_files_are_explained(tmp_path, monkeypatch):
    path = tmp_path / "a.e57"
    write_e57(path)
    with pytest.raises(PvcapError, match=r"a\.e57: holds no points"):
        read_scan(path)
    write_e57(path, ({"intensity": [1]}, {}))
    with pytest.raises(PvcapError, match="neither Cartesian nor spherical"):
        read_scan(path)
    write_e57(path, *[(named(CARTESIAN, np.eye(3)), {})] * 2)
    with monkeypatch.context() as patch:
        patch.setattr("pvcap.io.limits.MAX_POINTS", 5)
        with pytest.raises(PvcapError, match="holds 6 points, and the limit is 5"):
            read_scan(path)
    path.write_bytes(path.read_bytes()[:-700])
    with pytest.raises(PvcapError, match=r"a\.e57.*cut short"):
        read_scan(path)
    assert path.exists()
