"""The paper mode's kernel: it places boxes at random, as PVCap does (section 3.2.2, appendix B)."""

import numpy as np

from pvcap.geometry.boxes import pair_iou
from pvcap.geometry.floor import floor_height
from pvcap.runtime import jit

_MIN_SIZE_METRES = 1e-3  # a perfectly flat object still takes up room

_X, _Y, _Z = range(3)  # the columns of a box's centre
_SIZE = 3  # the column of the first of its three sizes
_HEIGHT = _SIZE + _Z


@jit.kernel
def place_randomly(
    boxes: np.ndarray,
    elevations: np.ndarray,
    is_on_floor: np.ndarray,
    obstacles: np.ndarray,
    room_box: np.ndarray,
    floor_grid: np.ndarray,
    draws: np.ndarray,
    max_iou: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Move each box in turn to a random place, and reject it if it overlaps an earlier one.

    Boxes are axis-aligned, as centre and size in metres. None is put below the floor.

    Args:
        boxes: (K, 6) float32 boxes to place.
        elevations: (K,) height of each box's bottom above the floor of its own scan.
        is_on_floor: (K,) bool. These boxes keep their elevation, and the rest get a random height.
        obstacles: (M, 6) float32 boxes that are in the room already.
        room_box: (6,) centre and size of the room.
        floor_grid: Floor heights across `room_box`.
        draws: (K, attempts, 3) uniform in [0, 1): where in the room to try each box's centre.
        max_iou: The largest IoU allowed between two boxes.

    Returns:
        (K,) bool, whether each box found a place; and (K, 3) float32, the shift that puts it there.
    """
    is_placed = np.zeros(len(boxes), np.bool_)
    shifts = np.empty((len(boxes), 3), np.float32)
    placed_boxes = np.empty((len(obstacles) + len(boxes), 6), np.float32)
    num_placed = len(obstacles)
    for k in range(num_placed):
        for axis in range(3):
            placed_boxes[k, axis] = obstacles[k, axis]
            placed_boxes[k, _SIZE + axis] = max(obstacles[k, _SIZE + axis], _MIN_SIZE_METRES)

    for k in range(len(boxes)):
        candidate = placed_boxes[num_placed]
        for attempt in range(draws.shape[1]):
            for axis in range(3):
                from_centre = (draws[k, attempt, axis] - 0.5) * room_box[_SIZE + axis]
                candidate[axis] = room_box[axis] + from_centre
                candidate[_SIZE + axis] = max(boxes[k, _SIZE + axis], _MIN_SIZE_METRES)

            floor_z = floor_height(floor_grid, room_box, candidate[_X], candidate[_Y])
            min_z = floor_z + boxes[k, _HEIGHT] / 2
            if is_on_floor[k]:
                candidate[_Z] = min_z + elevations[k]
            else:
                max_z = max(min_z, room_box[_Z] + room_box[_HEIGHT] / 2)
                candidate[_Z] = min_z + draws[k, attempt, _Z] * (max_z - min_z)

            for axis in range(3):  # test the centre that the new scene will report, to the bit
                shifts[k, axis] = candidate[axis] - boxes[k, axis]
                candidate[axis] = boxes[k, axis] + shifts[k, axis]
            for other in range(num_placed):
                if pair_iou(candidate, placed_boxes[other]) > max_iou:
                    break
            else:  # no overlap
                is_placed[k] = True
                num_placed += 1
                break
    return is_placed, shifts
