"""Grouping votes into instances. Each voxel votes for one box, with a score for each class.

The votes are clustered much as in k-means. NMS picks the first instances. Then each round assigns
every vote to an instance, and fuses each instance's votes into a new box. An instance's
support is the sum of its votes' scores, and a class vector is what `to_class_vectors` makes of
class scores. Shapes: M votes, K instances, C classes.
"""

from typing import NamedTuple

import numpy as np

from pvcap.geometry.boxes import are_apart_in_xy, pair_iou
from pvcap.geometry.suppression import class_similarity, greedy_nms, to_class_vectors
from pvcap.runtime import jit

_NUM_ROUNDS = 2
_PADDING_METRES = 0.12  # added to each size, so that two boxes of a flat picture overlap
_MIN_SIZE_METRES = 0.01  # of a fused box, along each axis
_FACE_REACH_METRES = 0.08  # a voxel this far from a face has a quarter of the weight in placing it

# These bound an IoU that is weighted by class similarity.
_SEED_IOU = 0.3  # a vote that overlaps every instance so far by less starts a new one
_MEMBER_IOU = 0.15  # a vote that overlaps every instance by less joins none
_MERGE_IOU = 0.35  # of two instances that overlap by more, the weaker is dropped between rounds


class Instances(NamedTuple):
    """K objects, in falling order of their votes' summed scores."""

    boxes: np.ndarray
    """(K, 6) float32 centres and sizes."""
    class_scores: np.ndarray
    """(K, C) scores, from 0 to 1."""
    best_votes: np.ndarray
    """(K,) the row of the vote with the greatest weight in each object."""


def group_votes(
    xyz: np.ndarray, vote_boxes: np.ndarray, vote_class_scores: np.ndarray, num_views: int = 1
) -> Instances:
    """Group the votes that agree on a box and a class into objects.

    Args:
        xyz: (M, 3) the position of the voxel that cast each vote, in metres.
        vote_boxes: (M, 6) centre and size of the box that each vote is for.
        vote_class_scores: (M, C) each vote's class scores, which sum to at most 1.
        num_views: How many times each voxel has voted, with test-time augmentation.

    Returns:
        The objects. The scores of those with few votes, or many against them, are lowered.
    """
    vote_scores = vote_class_scores.sum(axis=1)
    padded_votes = _pad(vote_boxes)
    vote_vectors = to_class_vectors(vote_class_scores)
    best_first = np.argsort(-vote_scores, kind="stable")
    seeds = greedy_nms(padded_votes, best_first, _SEED_IOU, None, vote_vectors)
    boxes = vote_boxes[seeds]
    class_scores = vote_class_scores[seeds]

    for round_index in range(_NUM_ROUNDS):
        instance_of_vote, ious = _match_votes(
            padded_votes, vote_vectors, _pad(boxes), to_class_vectors(class_scores)
        )
        vote_weights = (vote_scores * ious).astype(np.float32)
        boxes, class_scores, support = _fuse_votes(
            xyz, vote_boxes, vote_class_scores, vote_weights, instance_of_vote, boxes
        )
        kept = np.argsort(-support, kind="stable")[: np.count_nonzero(support)]
        if round_index < _NUM_ROUNDS - 1:
            kept = greedy_nms(_pad(boxes), kept, _MERGE_IOU, None, to_class_vectors(class_scores))
        boxes = boxes[kept]
        class_scores = class_scores[kept]

    # A fragment of an object has few voxels, and lies among others that vote for something else.
    support = support[kept]
    score_inside = np.full(len(boxes), 1e-6, np.float32)
    class_vectors = to_class_vectors(class_scores)
    _add_scores_inside(xyz, vote_scores, vote_vectors, boxes, class_vectors, score_inside)
    purity = np.minimum(support / score_inside, 1)
    confidence = np.sqrt(purity) * support / (support + num_views)
    best_votes = _find_best_votes(instance_of_vote, vote_weights, kept)
    return Instances(boxes, class_scores * confidence[:, None], best_votes)


def assign_votes(
    vote_boxes: np.ndarray,
    vote_class_scores: np.ndarray,
    boxes: np.ndarray,
    class_scores: np.ndarray,
) -> np.ndarray:
    """Assign each vote to the object that it agrees with best, in box and in class.

    Args:
        vote_boxes: (M, 6) centre and size of the box that each vote is for.
        vote_class_scores: (M, C) each vote's class scores.
        boxes: (K, 6) the objects' centres and sizes.
        class_scores: (K, C) the objects' class scores.

    Returns:
        (M,) each vote's row in `boxes`, or -1 if it agrees with none.
    """
    instance_of_vote, _ = _match_votes(
        _pad(vote_boxes),
        to_class_vectors(vote_class_scores),
        _pad(boxes),
        to_class_vectors(class_scores),
    )
    return instance_of_vote


def _pad(boxes: np.ndarray) -> np.ndarray:
    """Enlarge (K, 6) boxes by `_PADDING_METRES` along each axis."""
    padding = [0, 0, 0, _PADDING_METRES, _PADDING_METRES, _PADDING_METRES]
    return boxes + np.array(padding, np.float32)


def _find_best_votes(
    instance_of_vote: np.ndarray, vote_weights: np.ndarray, instances: np.ndarray
) -> np.ndarray:
    """The row of the vote with the greatest weight in each of `instances`."""
    order = np.lexsort((-vote_weights, instance_of_vote))
    return order[np.searchsorted(instance_of_vote[order], instances)]


def _match_votes(
    vote_boxes: np.ndarray, vote_vectors: np.ndarray, boxes: np.ndarray, class_vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each vote, the instance of highest class-weighted IoU or -1, and that IoU."""
    instance_of_vote = np.full(len(vote_boxes), -1)
    best_ious = np.full(len(vote_boxes), _MEMBER_IOU)
    _improve_matches(vote_boxes, vote_vectors, boxes, class_vectors, instance_of_vote, best_ious)
    return instance_of_vote, best_ious


@jit.kernel(allocates=False)
def _improve_matches(
    vote_boxes: np.ndarray,
    vote_vectors: np.ndarray,
    boxes: np.ndarray,
    class_vectors: np.ndarray,
    instance_of_vote: np.ndarray,
    best_ious: np.ndarray,
) -> None:
    for instance in range(len(boxes)):
        for vote in range(len(vote_boxes)):  # neighbours vote alike, so branches are predictable
            if are_apart_in_xy(vote_boxes, vote, boxes, instance):
                continue
            iou = pair_iou(vote_boxes[vote], boxes[instance])
            if iou > best_ious[vote]:  # weighting only lowers an IoU, so a smaller one cannot win
                iou *= (1 + class_similarity(vote_vectors, vote, class_vectors, instance)) / 2
            if iou > best_ious[vote]:
                instance_of_vote[vote] = instance
                best_ious[vote] = iou


def _fuse_votes(
    xyz: np.ndarray,
    vote_boxes: np.ndarray,
    vote_class_scores: np.ndarray,
    vote_weights: np.ndarray,
    instance_of_vote: np.ndarray,
    previous_boxes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each instance's new box, its mean class scores, and its support: its votes' summed scores.

    Each of a box's six faces is averaged separately, and the voxels near a face count most.
    """
    from scipy.sparse import csr_array  # on use: it is slow to import

    members = np.flatnonzero(instance_of_vote >= 0)
    shape = len(previous_boxes), len(xyz)
    membership = csr_array((np.ones(len(members)), (instance_of_vote[members], members)), shape)
    weighted_membership = membership * vote_weights  # times a matrix, it sums rows by instance

    faces = []
    for sign in (-1, 1):  # the three low faces, then the three high ones
        previous_faces = previous_boxes[:, :3] + sign * previous_boxes[:, 3:] / 2
        distances = sign * (previous_faces.take(instance_of_vote, axis=0) - xyz)
        nearness = 1 / (distances.clip(0) + _FACE_REACH_METRES) ** 2
        voted_faces = vote_boxes[:, :3] + sign * vote_boxes[:, 3:] / 2
        face_sums = weighted_membership @ (nearness * voted_faces)
        faces.append(face_sums / (weighted_membership @ nearness + 1e-12))
    low, high = faces
    boxes = np.hstack([(low + high) / 2, np.maximum(high - low, _MIN_SIZE_METRES)])

    total_weights = membership @ vote_weights + 1e-12
    class_scores = weighted_membership @ vote_class_scores / total_weights[:, None]
    support = membership @ vote_class_scores.sum(axis=1)
    return boxes.astype(np.float32), class_scores.astype(np.float32), support.astype(np.float32)


@jit.kernel(allocates=False)
def _add_scores_inside(
    xyz: np.ndarray,
    vote_scores: np.ndarray,
    vote_vectors: np.ndarray,
    boxes: np.ndarray,
    class_vectors: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add to `totals` the scores of the votes cast in each box, weighted by class similarity."""
    for k in range(len(boxes)):
        for vote in range(len(xyz)):
            is_inside = True
            for axis in range(3):
                half_size = (boxes[k, 3 + axis] + _PADDING_METRES) / 2
                is_inside &= abs(xyz[vote, axis] - boxes[k, axis]) < half_size
            if is_inside:
                similarity = class_similarity(vote_vectors, vote, class_vectors, k)
                totals[k] += vote_scores[vote] * similarity
