"""Storeys are told apart, and a single room is never split."""

import numpy as np
import pytest

from benchmarks import storeys as scans
from pvcap.geometry.storeys import find_storeys


@pytest.fixture(scope="module")
def room_points(db):
    return [scans.on_origin(scene) for scene in db]


def hall(width, depth, height):
    u, v, w = np.diag([width, depth, height])
    zero = np.zeros(3)
    sides = [(zero, u, v), (w, u, v), (zero, u, w), (v, u, w), (zero, v, w), (u, v, w)]
    return np.vstack([scans.plane(*side) for side in sides])


def deck(x, y, z, length, width):
    return scans.plane((x, y, z), (length, 0, 0), (0, width, 0))


SINGLE_ROOMS = {
    "a hall": lambda: [hall(8, 6, 9)],
    "a dormitory": lambda: [
        hall(6, 5, 4.5),
        *(deck(x, y, z, 2, 0.9) for x in (0, 4) for y in (0, 2, 4) for z in (0.4, 1.4, 2.3)),
    ],
    "a loft bed": lambda: [hall(3, 2.5, 4.2), deck(0, 0, 2.2, 2, 1.4)],
    "tables": lambda: [hall(5, 4, 5), deck(0.3, 0.3, 0.75, 4.4, 3.4)],
    "a gallery": lambda: [hall(8, 6, 6), deck(0, 0, 3, 8, 2)],
    "racks": lambda: [hall(8, 6, 6), *(deck(0, y, z, 7, 1) for y in (0, 3) for z in (1, 2.5, 4))],
    "a skylight": lambda: [hall(5, 4, 2.6), hall(1, 1, 2)[1300:] + np.array([2, 2, 2.6])],
}


@pytest.mark.parametrize("kind", SINGLE_ROOMS)
def test_a_tall_room_is_one_storey(kind):
    assert len(find_storeys(np.vstack(SINGLE_ROOMS[kind]()).astype(np.float32)).floors) == 1


@pytest.mark.parametrize("slab", [0.2, 0.5])
def test_a_ceiling_goes_with_the_room_below(slab):
    room = hall(5, 4, 2.6)
    xyz = np.vstack([room + np.array([0, 0, k * (2.6 + slab)]) for k in range(3)])
    found = find_storeys(xyz.astype(np.float32))
    assert found.floors == pytest.approx(np.arange(3) * (2.6 + slab), abs=0.06)
    assert (found.storey_of(xyz[:, 2]) == np.arange(3).repeat(len(room))).all()


def test_scanned_rooms_are_split_only_where_they_are_stacked(room_points):
    verdicts = [
        (len(storeys) > 1, scans.judge_split(storeys) == "split rightly")
        for index in range(6)
        for _, storeys in scans.cases(room_points, index)
    ]
    assert all(is_right for is_stack, is_right in verdicts if not is_stack)
    assert np.mean([is_right for is_stack, is_right in verdicts if is_stack]) > 0.85


def test_two_storeys_are_stood_upright_in_any_metric_unit(room_points):
    houses = [scans.stacked(room_points[k : k + 2], 0.3) for k in range(9)]
    frames = [scans.file_frames(k)[scans.USUAL_FRAME] for k in range(9)]
    verdicts = list(map(scans.judge_frame, houses, frames))
    assert "wrong" not in verdicts and verdicts.count("upright") >= 7
