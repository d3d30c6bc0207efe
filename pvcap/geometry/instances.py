"""From one proposed box for each voxel to whole objects, each with its voxels."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry.boxes import pair_iou
from pvcap.runtime import jit

_PADDING = 0.12  # metres added to each side's length, so that two boxes of a picture overlap
_SEED_IOU = 0.3  # a voxel that agrees less with every seed so far becomes one
_MEMBER_IOU = 0.15
_MERGE_IOU = 0.35
_FACE_REACH = 0.08  # metres: a voxel this far from a face has a quarter of the say
_ROUNDS = 2


class Instances(NamedTuple):
    """K objects."""

    boxes: np.ndarray
    """(K, 6)."""
    class_scores: np.ndarray
    """(K, classes), from 0 to 1."""
    leaders: np.ndarray
    """(K,) the voxel that speaks for each."""


def group_votes(
    xyz: np.ndarray, boxes: np.ndarray, class_scores: np.ndarray, views: int = 1
) -> Instances:
    """Gather the voxels that agree on a box and a class.

    Args:
        xyz: (M, 3) where each voxel is, in metres.
        boxes: (M, 6) the box that each proposes.
        class_scores: (M, classes) each one's scores, which sum to at most 1.
        views: How many times each voxel has voted.
    """
    scores = class_scores.sum(axis=1)
    votes = _padded(boxes)
    profiles = _profiles(class_scores)
    seeds = _seeds(votes, profiles, np.argsort(-scores, kind="stable"), _SEED_IOU)
    found, found_scores = boxes[seeds], class_scores[seeds]
    for last in [False] * (_ROUNDS - 1) + [True]:
        group, agreement = _assign(votes, profiles, _padded(found), _profiles(found_scores))
        weights = (scores * agreement).astype(np.float32)
        found, found_scores, support = _fuse(xyz, boxes, class_scores, weights, group, found)
        order = np.argsort(-support, kind="stable")[: np.count_nonzero(support)]
        if not last:
            order = _seeds(_padded(found), _profiles(found_scores), order, _MERGE_IOU)
        found, found_scores = found[order], found_scores[order]

    # Fragments are few voxels, and lie among others that vote for something else.
    support = support[order]
    rivals = _support_inside(xyz, scores, profiles, found, _profiles(found_scores))
    trust = np.sqrt(np.minimum(support / rivals, 1)) * support / (support + views)
    leaders = _strongest(group, weights, order)
    return Instances(found, found_scores * trust[:, None], leaders)


def assign_votes(
    boxes: np.ndarray, class_scores: np.ndarray, found: np.ndarray, found_scores: np.ndarray
) -> np.ndarray:
    """(M,) the row of the `found` box that each voxel's vote agrees with best, or -1.

    Args:
        boxes: (M, 6) the box that each voxel proposes.
        class_scores: (M, classes).
        found: (K, 6) the objects' boxes.
        found_scores: (K, classes).
    """
    votes, profiles = _padded(boxes), _profiles(class_scores)
    return _assign(votes, profiles, _padded(found), _profiles(found_scores))[0]


def _padded(boxes: np.ndarray) -> np.ndarray:
    return boxes + np.array([0, 0, 0, _PADDING, _PADDING, _PADDING], np.float32)


def _profiles(class_scores: np.ndarray) -> np.ndarray:
    """Unit vectors, whose dot product is the Bhattacharyya coefficient of two sets of scores."""
    return np.sqrt(class_scores / (class_scores.sum(axis=1, keepdims=True) + 1e-12))


def _strongest(group: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The member of greatest weight in each of `groups`."""
    order = np.lexsort((-weights, group))
    return order[np.searchsorted(group[order], groups)]


@jit.kernel
def _likeness(profiles: np.ndarray, row: int, others: np.ndarray, other: int) -> float:
    total = 0.0
    for category in range(profiles.shape[1]):
        total += profiles[row, category] * others[other, category]
    return total


@jit.kernel(inline="always")
def _apart(boxes: np.ndarray, row: int, others: np.ndarray, other: int) -> bool:
    """Whether two boxes miss each other in plan. Most do, and this is far quicker than an IoU."""
    x_gap = 2 * abs(boxes[row, 0] - others[other, 0]) - boxes[row, 3] - others[other, 3]
    y_gap = 2 * abs(boxes[row, 1] - others[other, 1]) - boxes[row, 4] - others[other, 4]
    return max(x_gap, y_gap) > 0


@jit.kernel
def _seeds(boxes: np.ndarray, profiles: np.ndarray, order: np.ndarray, most: float) -> np.ndarray:
    """Non-maximum suppression in `order`, in which boxes of unlike classes overlap less."""
    seeds = np.empty(len(order), np.int64)
    count = 0
    for row in order:
        for seed in seeds[:count]:
            if _apart(boxes, row, boxes, seed):
                continue
            iou = pair_iou(boxes[row], boxes[seed])
            if iou > most and iou * (1 + _likeness(profiles, row, profiles, seed)) / 2 > most:
                break
        else:
            seeds[count] = row
            count += 1
    return seeds[:count]


@jit.kernel
def _assign(
    votes: np.ndarray, profiles: np.ndarray, boxes: np.ndarray, box_profiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each vote, the box that it agrees with best or -1, and how well."""
    group = np.full(len(votes), -1)
    agreement = np.full(len(votes), _MEMBER_IOU)
    for row in range(len(votes)):
        for box in range(len(boxes)):
            if _apart(votes, row, boxes, box):
                continue
            iou = pair_iou(votes[row], boxes[box])
            if iou > agreement[row]:
                iou *= (1 + _likeness(profiles, row, box_profiles, box)) / 2
            if iou > agreement[row]:
                group[row] = box
                agreement[row] = iou
    return group, agreement


@jit.kernel(error_model="numpy")
def _fuse(
    xyz: np.ndarray,
    boxes: np.ndarray,
    class_scores: np.ndarray,
    weights: np.ndarray,
    group: np.ndarray,
    before: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's box, its mean class scores, and the sum of its members' scores."""
    groups, classes = len(before), class_scores.shape[1]
    faces = np.zeros((groups, 2, 3))
    face_weights = np.full((groups, 2, 3), 1e-12)
    means = np.zeros((groups, classes), np.float32)
    totals = np.full(groups, 1e-12, np.float32)
    support = np.zeros(groups, np.float32)
    for row in range(len(group)):
        box = group[row]
        if box < 0:
            continue
        totals[box] += weights[row]
        for category in range(classes):
            means[box, category] += weights[row] * class_scores[row, category]
            support[box] += class_scores[row, category]
        for side in range(2):
            for axis in range(3):
                sign = 2 * side - 1
                face = before[box, axis] + sign * before[box, 3 + axis] / 2
                distance = max(sign * (face - xyz[row, axis]), 0.0)
                weight = weights[row] / (distance + _FACE_REACH) ** 2
                vote = boxes[row, axis] + sign * boxes[row, 3 + axis] / 2
                faces[box, side, axis] += weight * vote
                face_weights[box, side, axis] += weight

    fused = np.empty((groups, 6), np.float32)
    for box in range(groups):
        for category in range(classes):
            means[box, category] /= totals[box]
        for axis in range(3):
            low = faces[box, 0, axis] / face_weights[box, 0, axis]
            high = faces[box, 1, axis] / face_weights[box, 1, axis]
            fused[box, axis] = (low + high) / 2
            fused[box, 3 + axis] = max(high - low, 0.01)
    return fused, means, support


@jit.kernel
def _support_inside(
    xyz: np.ndarray,
    scores: np.ndarray,
    profiles: np.ndarray,
    boxes: np.ndarray,
    box_profiles: np.ndarray,
) -> np.ndarray:
    """(K,) the summed score of the voxels in each box, as far as their class is like its own."""
    totals = np.full(len(boxes), 1e-6, np.float32)
    for box in range(len(boxes)):
        for row in range(len(xyz)):
            inside = True
            for axis in range(3):
                reach = (boxes[box, 3 + axis] + _PADDING) / 2
                inside &= abs(xyz[row, axis] - boxes[box, axis]) < reach
            if inside:
                totals[box] += scores[row] * _likeness(profiles, row, box_profiles, box)
    return totals
