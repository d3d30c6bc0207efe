"""Axis-aligned boxes, as rows (x, y, z, dx, dy, dz) of centre and full size."""

import numpy as np

from pvcap.runtime import jit

NO_CLASS = -1
"""For `assign_points_to_boxes`: the class of a point that goes in no box."""
ANY_CLASS = -2
"""For `assign_points_to_boxes`: the class of a point that may go in a box of any class."""

_IOU_EPSILON = 1e-8  # in the divisor, as in the benchmarks' code
_FACE_TOLERANCE_METRES = 1e-4  # so that rounding leaves no point outside a box that was fit to it
_CORNER_SIGNS = np.array(
    [[1, 1, -1, -1, 1, 1, -1, -1], [1, -1, -1, 1, 1, -1, -1, 1], [1, 1, 1, 1, -1, -1, -1, -1]]
).T


def box_to_min_max(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert boxes from centre and size to their lowest and highest corners.

    Args:
        boxes: (..., 6) centres and sizes.

    Returns:
        The (..., 3) lowest corners, and the (..., 3) highest corners.
    """
    centres = boxes[..., :3]
    half_sizes = boxes[..., 3:] / 2
    return centres - half_sizes, centres + half_sizes


def box_from_min_max(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Convert boxes from their lowest and highest corners to centre and size.

    Args:
        low: (..., 3) lowest corners.
        high: (..., 3) highest corners.

    Returns:
        (..., 6) centres and sizes.
    """
    return np.concatenate([(low + high) / 2, high - low], axis=-1)


def box_corners(boxes: np.ndarray, matrix: np.ndarray | None = None) -> np.ndarray:
    """Compute the eight corners of each box.

    Args:
        boxes: (K, 6) centres and sizes.
        matrix: A (4, 4) transform to apply to the corners, in float64.

    Returns:
        (K, 8, 3) corners in ScanRefer's order: round the top face, then round the bottom face.
    """
    if matrix is not None:
        return box_corners(boxes.astype(float)) @ matrix[:3, :3].T + matrix[:3, 3]
    return boxes[:, None, :3] + boxes[:, None, 3:] / 2 * _CORNER_SIGNS


@jit.kernel
def pair_iou(box_a: np.ndarray, box_b: np.ndarray) -> float:
    """Compute the IoU of two boxes in float64, with the benchmarks' 1e-8 in the divisor.

    Args:
        box_a: (6,) centre and size.
        box_b: (6,) centre and size.
    """
    intersection = volume_a = volume_b = 1.0
    for axis in range(3):
        size_a = np.float64(box_a[3 + axis])
        size_b = np.float64(box_b[3 + axis])
        centre_distance = abs(np.float64(box_a[axis]) - np.float64(box_b[axis]))
        overlap = min((size_a + size_b) / 2 - centre_distance, size_a, size_b)
        if overlap <= 0:
            return 0.0
        intersection *= overlap
        volume_a *= size_a
        volume_b *= size_b
    return intersection / (volume_a + volume_b - intersection + _IOU_EPSILON)


@jit.kernel
def box_iou(boxes_a: np.ndarray, boxes_b: np.ndarray) -> np.ndarray:
    """Compute the IoU of every pair of boxes from two sets.

    Args:
        boxes_a: (A, 6) centres and sizes.
        boxes_b: (B, 6) centres and sizes.

    Returns:
        (A, B) float64 IoUs.
    """
    iou = np.empty((len(boxes_a), len(boxes_b)))
    for i in range(len(boxes_a)):
        for j in range(len(boxes_b)):
            iou[i, j] = pair_iou(boxes_a[i], boxes_b[j])
    return iou


@jit.kernel(inline="always")
def are_apart_in_xy(boxes_a: np.ndarray, row_a: int, boxes_b: np.ndarray, row_b: int) -> bool:
    """Test whether two boxes miss each other when seen from above.

    Most pairs in a room do, and this test is far quicker than an IoU.

    Args:
        boxes_a: (A, 6) centres and sizes.
        row_a: The first box's row in `boxes_a`.
        boxes_b: (B, 6) centres and sizes.
        row_b: The second box's row in `boxes_b`.
    """
    x_gap = 2 * abs(boxes_a[row_a, 0] - boxes_b[row_b, 0]) - boxes_a[row_a, 3] - boxes_b[row_b, 3]
    y_gap = 2 * abs(boxes_a[row_a, 1] - boxes_b[row_b, 1]) - boxes_a[row_a, 4] - boxes_b[row_b, 4]
    return max(x_gap, y_gap) > 0


@jit.kernel
def count_points_in_boxes(xyz: np.ndarray, boxes: np.ndarray, max_count: int) -> np.ndarray:
    """Count the points that lie in each box, faces included.

    Args:
        xyz: (N, 3) points.
        boxes: (K, 6) centres and sizes.
        max_count: A box's count stops here, which saves time when only a threshold matters.

    Returns:
        (K,) int64 counts.
    """
    counts = np.zeros(len(boxes), np.int64)
    for k in range(len(boxes)):
        x, y, z = boxes[k, 0], boxes[k, 1], boxes[k, 2]
        half_x = boxes[k, 3] / 2
        half_y = boxes[k, 4] / 2
        half_z = boxes[k, 5] / 2
        for i in range(len(xyz)):
            if (
                abs(xyz[i, 0] - x) <= half_x
                and abs(xyz[i, 1] - y) <= half_y
                and abs(xyz[i, 2] - z) <= half_z
            ):
                counts[k] += 1
                if counts[k] == max_count:
                    break
    return counts


@jit.kernel
def assign_points_to_boxes(
    xyz: np.ndarray, point_classes: np.ndarray, boxes: np.ndarray, box_classes: np.ndarray
) -> np.ndarray:
    """Assign each point to the smallest box of the same class that contains it.

    Args:
        xyz: (N, 3) points.
        point_classes: (N,) each point's class, or `NO_CLASS`, or `ANY_CLASS`.
        boxes: (K, 6) centres and sizes.
        box_classes: (K,) each box's class.

    Returns:
        (N,) int32: each point's row in `boxes`, or -1.
    """
    box_of_point = np.full(len(xyz), -1, np.int32)
    for i in range(len(xyz)):
        if point_classes[i] == NO_CLASS:
            continue
        min_volume = np.inf
        for k in range(len(boxes)):
            is_match = point_classes[i] == ANY_CLASS or point_classes[i] == box_classes[k]
            for axis in range(3):
                half_size = boxes[k, 3 + axis] / 2 + _FACE_TOLERANCE_METRES
                is_match &= abs(xyz[i, axis] - boxes[k, axis]) <= half_size
            volume = boxes[k, 3] * boxes[k, 4] * boxes[k, 5]
            if is_match and volume < min_volume:
                box_of_point[i] = k
                min_volume = volume
    return box_of_point
