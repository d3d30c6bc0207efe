"""Placing objects as PVCap does (section 3.2.2 and appendix B)."""

import numpy as np

from pvcap.geometry.boxes import pair_iou
from pvcap.geometry.floor import floor_height
from pvcap.runtime import jit

_THINNEST = 1e-3  # metres; a perfectly flat object still takes up room


@jit.kernel
def place(
    boxes: np.ndarray,
    lifts: np.ndarray,
    stands: np.ndarray,
    obstacles: np.ndarray,
    room: np.ndarray,
    floor: np.ndarray,
    spots: np.ndarray,
    max_iou: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Try each of `boxes` in turn, among `obstacles`. Return whether it fits, and its shift.

    `spots` is (boxes, attempts, 3), uniform in [0, 1): where in the box `room` to try each centre.
    One that `stands` keeps its height above the floor instead, and none is put below the floor.
    """
    fits, shifts = np.zeros(len(boxes), np.bool_), np.empty((len(boxes), 3), np.float32)
    placed, count = np.empty((len(obstacles) + len(boxes), 6), np.float32), len(obstacles)
    for k in range(count):
        for axis in range(3):
            placed[k, axis] = obstacles[k, axis]
            placed[k, 3 + axis] = max(obstacles[k, 3 + axis], _THINNEST)
    for k in range(len(boxes)):
        box = placed[count]
        for attempt in range(spots.shape[1]):
            for axis in range(3):
                box[axis] = room[axis] + (spots[k, attempt, axis] - 0.5) * room[3 + axis]
                box[3 + axis] = max(boxes[k, 3 + axis], _THINNEST)
            lowest = floor_height(floor, room, box[0], box[1]) + boxes[k, 5] / 2
            if stands[k]:
                box[2] = lowest + lifts[k]
            else:
                highest = max(lowest, room[2] + room[5] / 2)
                box[2] = lowest + spots[k, attempt, 2] * (highest - lowest)
            for axis in range(3):  # test the centre that the frame will report, to the bit
                shifts[k, axis] = box[axis] - boxes[k, axis]
                box[axis] = boxes[k, axis] + shifts[k, axis]
            for other in range(count):
                if pair_iou(box, placed[other]) > max_iou:
                    break
            else:
                fits[k] = True
                count += 1
                break
    return fits, shifts
