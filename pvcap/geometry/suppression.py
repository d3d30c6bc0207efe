"""Non-maximum suppression (NMS) of duplicate boxes, and box voting to refine those that stay."""

import numpy as np

from pvcap.geometry.boxes import are_apart_in_xy, pair_iou
from pvcap.runtime import jit


def nms(boxes: np.ndarray, scores: np.ndarray, classes: np.ndarray, max_iou: float) -> np.ndarray:
    """Run greedy non-maximum suppression within each class.

    Args:
        boxes: (K, 6) centres and sizes.
        scores: (K,) scores. Among equal scores, the earlier row wins.
        classes: (K,) class indices.
        max_iou: A box is dropped if its IoU with a better box that was kept is above this.

    Returns:
        The int64 rows that are kept, best first.
    """
    order = np.argsort(-scores, kind="stable")
    boxes = np.ascontiguousarray(boxes)
    return greedy_nms(boxes, order, float(max_iou), classes.astype(np.int64), None)


def greedy_nms(
    boxes: np.ndarray,
    order: np.ndarray,
    max_iou: float,
    classes: np.ndarray | None,
    class_vectors: np.ndarray | None,
) -> np.ndarray:
    """Run non-maximum suppression in a given order, with class indices or class vectors.

    Args:
        boxes: (K, 6) centres and sizes.
        order: The rows to consider, best first.
        max_iou: A box is dropped if its IoU with an earlier box that was kept is above this.
        classes: (K,) class indices. If given, only boxes of the same class suppress each other.
        class_vectors: (K, C) from `to_class_vectors`. If given, each IoU is multiplied by
            (1 + class similarity) / 2, so that boxes of unlike classes may overlap more.

    Returns:
        The int64 rows that are kept, in the order given.
    """
    kept = np.empty(len(order), np.int64)
    return kept[: _suppress(boxes, order, max_iou, classes, class_vectors, kept)]


@jit.kernel(allocates=False)
def _suppress(
    boxes: np.ndarray,
    order: np.ndarray,
    max_iou: float,
    classes: np.ndarray | None,
    class_vectors: np.ndarray | None,
    kept: np.ndarray,
) -> int:
    """Fill and count `kept`. Numba compiles away the tests on an argument that is None."""
    num_kept = 0
    for row in order:
        for k in range(num_kept):
            kept_row = kept[k]
            if classes is not None and classes[row] != classes[kept_row]:
                continue
            if class_vectors is not None and are_apart_in_xy(boxes, row, boxes, kept_row):
                continue
            iou = pair_iou(boxes[row], boxes[kept_row])
            if class_vectors is not None and iou > max_iou:
                iou *= (1 + class_similarity(class_vectors, row, class_vectors, kept_row)) / 2
            if iou > max_iou:
                break
        else:
            kept[num_kept] = row
            num_kept += 1
    return num_kept


def to_class_vectors(class_scores: np.ndarray) -> np.ndarray:
    """Turn class scores into unit vectors, whose dot product is the Bhattacharyya coefficient.

    Args:
        class_scores: (K, C) scores, none negative.

    Returns:
        (K, C): the square roots of the scores, after each row is scaled to sum to 1.
    """
    return np.sqrt(class_scores / (class_scores.sum(axis=1, keepdims=True) + 1e-12))


@jit.kernel
def class_similarity(vectors_a: np.ndarray, row_a: int, vectors_b: np.ndarray, row_b: int) -> float:
    """Compute how alike two class distributions are, from 0 to 1.

    Args:
        vectors_a: (A, C) from `to_class_vectors`.
        row_a: The first distribution's row in `vectors_a`.
        vectors_b: (B, C) from `to_class_vectors`.
        row_b: The second distribution's row in `vectors_b`.
    """
    similarity = 0.0
    for class_id in range(vectors_a.shape[1]):
        similarity += vectors_a[row_a, class_id] * vectors_b[row_b, class_id]
    return similarity


@jit.kernel
def box_voting(
    boxes: np.ndarray,
    scores: np.ndarray,
    classes: np.ndarray,
    xyz: np.ndarray,
    kept_rows: np.ndarray,
    min_iou: float,
    margin: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Refine each kept box by averaging the proposals that agree with it.

    Args:
        boxes: (M, 6) centres and sizes of all the proposals.
        scores: (M,) their scores, which are above 0.
        classes: (M,) their class indices.
        xyz: (M, 3) the location that each box was proposed from.
        kept_rows: (K,) the rows to refine, such as those that NMS kept.
        min_iou: A proposal agrees with a kept box of its class if their IoU is above this.
        margin: In metres. A proposal that does not agree counts against a refined box if it was
            made from inside that box or within this distance of its faces.

    Returns:
        The (K, 6) float32 means of the agreeing boxes, weighted by squared score; and the (K,)
            float32 agreement: the summed score of the proposals that agree with a box, divided by
            that of the proposals that agree with it or count against it.
    """
    mean_boxes = np.zeros((len(kept_rows), 6), np.float32)
    agreement = np.empty(len(kept_rows), np.float32)
    agrees = np.empty(len(boxes), np.bool_)
    for k, kept_row in enumerate(kept_rows):
        mean_box = mean_boxes[k]
        total_weight = 0.0
        agreeing_score = 0.0
        for i in range(len(boxes)):
            is_same_class = classes[i] == classes[kept_row]
            agrees[i] = i == kept_row or (
                is_same_class and pair_iou(boxes[i], boxes[kept_row]) > min_iou
            )
            if agrees[i]:
                weight = np.float64(scores[i]) ** 2
                total_weight += weight
                agreeing_score += scores[i]
                for column in range(6):  # a running mean
                    offset = boxes[i, column] - mean_box[column]
                    mean_box[column] += offset * weight / total_weight

        total_score = agreeing_score
        for i in range(len(boxes)):
            counts_against = not agrees[i]
            for axis in range(3):
                reach = mean_box[3 + axis] / 2 + margin
                counts_against &= abs(xyz[i, axis] - mean_box[axis]) < reach
            total_score += scores[i] * counts_against  # a product, to keep branches out of the loop
        agreement[k] = agreeing_score / total_score
    return mean_boxes, agreement
