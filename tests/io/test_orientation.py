"""A scan comes back upright and at its true size, or pvcap asks. It is never silently wrong."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pvcap import PvcapError
from pvcap.io import read_scan


@pytest.fixture
def read(tmp_path):
    def save_and_read(xyz, **options):
        np.save(tmp_path / "a.npy", xyz)
        return read_scan(tmp_path / "a.npy", **options)

    return save_and_read


def is_read_correctly(read, xyz, rotation=None, scale=1):
    """Whether a rotated and scaled scan is restored, or None if pvcap asks for an option."""
    rotation = np.eye(3) if rotation is None else rotation
    try:
        matrix = read(xyz @ rotation.T * scale).transform[:3, :3] @ rotation * scale
    except PvcapError as error:
        assert "--up" in str(error) or "--units" in str(error)
        return None
    return bool(0.98 < matrix[2, 2] < 1.01)


def test_any_rotation(db, read):
    rotations = [
        *Rotation.random(10, 0).as_matrix(),
        *Rotation.from_euler("y", [[27]] * 10, degrees=True).as_matrix(),
    ]
    outcomes = [
        is_read_correctly(read, db[k % 10].xyz, rotation) for k, rotation in enumerate(rotations)
    ]
    assert False not in outcomes and outcomes.count(True) >= 10


def test_up_may_be_a_vector(db, read):
    rotation = Rotation.from_euler("xy", [50, 20], degrees=True).as_matrix()
    for up in (rotation[:, 2], ",".join(map(str, 3 * rotation[:, 2]))):
        assert (read(db[0].xyz @ rotation.T, up=up).transform[:3, :3] @ rotation)[2, 2] > 0.995
    with pytest.raises(PvcapError, match="a vector X,Y,Z"):
        read(db[0].xyz, up="0,0")


def test_low_rooms_in_feet_and_two_storeys(db, read):
    scans = [scene.xyz for scene in db]
    assert False not in [
        is_read_correctly(read, xyz[xyz[:, 2] < 1.6], scale=1 / 0.3048) for xyz in scans
    ]
    houses = [
        np.vstack([a, b + np.array([0, 0, 3])]) for a, b in zip(scans, scans[::-1], strict=True)
    ]
    assert False not in [is_read_correctly(read, house) for house in houses]


def test_a_sloping_ceiling_does_not_tilt_the_floor(read):
    across, along = np.mgrid[0:5:0.04, 0:4:0.04].reshape(2, -1)
    floor = np.column_stack([across, along, 0 * across])
    ceiling = np.column_stack([across, along, 2.3 + 0.105 * across])
    wall = np.column_stack([across, 0 * across, along / 1.8])
    scene = read(np.vstack([floor[along < 2], ceiling, wall]), up="z")
    assert scene.transform[2, 2] == 1


def test_a_scan_at_no_known_scale(db, read):
    xyz = db[0].xyz
    height = np.ptp(np.percentile(xyz[:, 2], (0.5, 99.5)))
    with pytest.raises(PvcapError, match="--room-height"):
        read(xyz / 4.2)
    for options in ({"units": 4.2}, {"units": "4.2"}, {"room_height": height}):
        assert np.linalg.norm(read(xyz / 4.2, **options).transform[2, :3]) == pytest.approx(
            4.2, rel=0.06
        )
    with pytest.raises(PvcapError, match="not both"):
        read(xyz, units="m", room_height=2.5)
