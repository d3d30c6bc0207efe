"""Axis-aligned boxes, as rows of centre and full sizes."""

import numpy as np

from pvcap.runtime import jit

_CORNER_SIGNS = np.array(
    [[1, 1, -1, -1, 1, 1, -1, -1], [1, -1, -1, 1, 1, -1, -1, 1], [1, 1, 1, 1, -1, -1, -1, -1]]
).T


def corners(boxes: np.ndarray, matrix: np.ndarray | None = None) -> np.ndarray:
    """(K, 8, 3), after a 4×4 `matrix`, in ScanRefer's order: round the top, then the bottom."""
    if matrix is not None:
        return corners(boxes.astype(float)) @ matrix[:3, :3].T + matrix[:3, 3]
    return boxes[:, None, :3] + boxes[:, None, 3:] / 2 * _CORNER_SIGNS


@jit.kernel
def pair_iou(a: np.ndarray, b: np.ndarray) -> float:
    """The IoU of two boxes, with the benchmarks' 1e-8 in the divisor."""
    shared = volume_a = volume_b = 1.0
    for axis in range(3):
        size_a, size_b = np.float64(a[3 + axis]), np.float64(b[3 + axis])
        apart = abs(np.float64(a[axis]) - np.float64(b[axis]))
        overlap = min((size_a + size_b) / 2 - apart, size_a, size_b)
        if overlap <= 0:
            return 0.0
        shared *= overlap
        volume_a *= size_a
        volume_b *= size_b
    return shared / (volume_a + volume_b - shared + 1e-8)


@jit.kernel
def box_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, 6), (B, 6) -> (A, B)."""
    iou = np.empty((len(a), len(b)))
    for i in range(len(a)):
        for j in range(len(b)):
            iou[i, j] = pair_iou(a[i], b[j])
    return iou


def nms(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, iou: float) -> np.ndarray:
    """The rows, best first, that overlap no better survivor of their class by more than `iou`."""
    order = np.argsort(-scores, kind="stable")
    return order[_survivors(boxes[order], classes[order].astype(np.int64), float(iou))]


@jit.kernel
def _survivors(boxes: np.ndarray, classes: np.ndarray, iou: float) -> np.ndarray:
    kept = np.empty(len(boxes), np.int64)
    count = 0
    for i in range(len(boxes)):
        for j in kept[:count]:
            if classes[j] == classes[i] and pair_iou(boxes[i], boxes[j]) > iou:
                break
        else:
            kept[count] = i
            count += 1
    return kept[:count]


@jit.kernel
def consensus(
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    xyz: np.ndarray,
    leaders: np.ndarray,
    iou: float,
    margin: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For boxes proposed from the places `xyz`: what the others make of the rows `leaders`.

    A box agrees with a leader of its class that it overlaps by more than `iou`. Returns each
    leader's mean of those boxes, by squared score; and their share of the score of all that
    agree or were proposed within `margin` of that mean.
    """
    means, shares = np.zeros((len(leaders), 6), np.float32), np.empty(len(leaders), np.float32)
    agrees = np.empty(len(boxes), np.bool_)
    for k, leader in enumerate(leaders):
        mean, weight, support = means[k], 0.0, 0.0
        for i in range(len(boxes)):
            same = classes[i] == classes[leader]
            agrees[i] = i == leader or (same and pair_iou(boxes[i], boxes[leader]) > iou)
            if agrees[i]:
                weight, support = weight + np.float64(scores[i]) ** 2, support + scores[i]
                for column in range(6):
                    step = boxes[i, column] - mean[column]
                    mean[column] += step * np.float64(scores[i]) ** 2 / weight
        total = support
        for i in range(len(boxes)):
            near = not agrees[i]
            for axis in range(3):
                near &= abs(xyz[i, axis] - mean[axis]) < mean[3 + axis] / 2 + margin
            total += scores[i] * near
        shares[k] = support / total
    return means, shares


@jit.kernel
def points_in_boxes(xyz: np.ndarray, boxes: np.ndarray, enough: int) -> np.ndarray:
    """(K,) how many points lie in each box, counted no further than `enough`."""
    counts = np.zeros(len(boxes), np.int64)
    for k in range(len(boxes)):
        x, y, z = boxes[k, 0], boxes[k, 1], boxes[k, 2]
        dx, dy, dz = boxes[k, 3] / 2, boxes[k, 4] / 2, boxes[k, 5] / 2
        for i in range(len(xyz)):
            if abs(xyz[i, 0] - x) <= dx and abs(xyz[i, 1] - y) <= dy and abs(xyz[i, 2] - z) <= dz:
                counts[k] += 1
                if counts[k] == enough:
                    break
    return counts


@jit.kernel
def smallest_box(
    xyz: np.ndarray, point_classes: np.ndarray, boxes: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """(N,) int32: the smallest box of its class that holds each point, or -1.

    A point of class -1 goes in none, and one of class -2 in any.
    """
    rows = np.full(len(xyz), -1, np.int32)
    for i in range(len(xyz)):
        least = np.inf
        for k in range(len(boxes) if point_classes[i] != -1 else 0):
            inside = point_classes[i] == -2 or point_classes[i] == classes[k]
            for axis in range(3):
                inside &= abs(xyz[i, axis] - boxes[k, axis]) <= boxes[k, 3 + axis] / 2 + 1e-4
            volume = boxes[k, 3] * boxes[k, 4] * boxes[k, 5]
            if inside and volume < least:
                rows[i], least = k, volume
    return rows
