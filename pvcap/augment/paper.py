"""Placing objects as PVCap does (section 3.2.2 and appendix B)."""

import numba
import numpy as np

from pvcap.geometry.boxes import pair_iou
from pvcap.geometry.floor import floor_height

_THINNEST = 1e-3  # metres; a perfectly flat object still takes up room


@numba.njit(cache=True)
def place(
    candidates: np.ndarray,
    boxes: np.ndarray,
    lifts: np.ndarray,
    stands: np.ndarray,
    room: np.ndarray,
    floor: np.ndarray,
    spots: np.ndarray,
    max_iou: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Try each candidate in turn. Return the rows of those that fit, and their shifts.

    `candidates` are rows of `boxes`, `lifts` and `stands`. `spots` is (candidates, attempts, 3),
    uniform in [0, 1): where in the box `room` to try each centre. One that `stands` keeps its
    height above the floor instead, and none is put below the floor.
    """
    rows = np.empty(len(candidates), np.int64)
    placed = np.empty((len(candidates), 6), np.float32)
    shifts = np.empty((len(candidates), 3), np.float32)
    count = 0
    for turn in range(len(candidates)):
        row, box = candidates[turn], placed[count]
        for attempt in range(spots.shape[1]):
            for axis in range(3):
                box[axis] = room[axis] + (spots[turn, attempt, axis] - 0.5) * room[3 + axis]
                box[3 + axis] = max(boxes[row, 3 + axis], _THINNEST)
            lowest = floor_height(floor, room, box[0], box[1]) + boxes[row, 5] / 2
            if stands[row]:
                box[2] = lowest + lifts[row]
            else:
                highest = max(lowest, room[2] + room[5] / 2)
                box[2] = lowest + spots[turn, attempt, 2] * (highest - lowest)
            for axis in range(3):  # test the centre that the frame will report, to the bit
                shifts[count, axis] = box[axis] - boxes[row, axis]
                box[axis] = boxes[row, axis] + shifts[count, axis]
            for other in range(count):
                if pair_iou(box, placed[other]) > max_iou:
                    break
            else:
                rows[count] = row
                count += 1
                break
    return rows[:count], shifts[:count]
