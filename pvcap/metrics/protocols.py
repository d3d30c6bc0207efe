"""The rules by which boxes are matched to objects and captions are counted.

A box is its centre and its full sizes, in metres, and lies along the axes.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from pvcap.config import Config
from pvcap.errors import PvcapError
from pvcap.geometry import box_iou, count_points_in_boxes, nms
from pvcap.scene import Caption
from pvcap.text import tokenize
from pvcap.text.tokens import split_as_vote2cap

THRESHOLDS = (0.25, 0.5)
"""The IoU thresholds at which every score is reported."""

_VOLUME_EPSILON = 1e-8  # cubic metres, added to a divisor, as it is in an IoU's
_IOU_TOLERANCE = 1e-7  # more than that epsilon takes off an IoU


class ScoringProtocol(Config):
    """The rules of one of the field's evaluation programs. The defaults are Vote2Cap-DETR's."""

    name: str
    """The name that results carry."""
    matching: Literal["overlap", "centre", "hungarian"] = "overlap"
    """Which object a box goes to: the one that it overlaps most, the one with the nearest centre,
    or its partner in a one-to-one Hungarian matching on generalised IoU."""
    inclusive: bool = False
    """Whether an IoU equal to the threshold is enough."""
    described_only: bool = False
    """Whether objects that nobody described are left out of the ground truth."""
    pooling: Literal["corpus", "mean", "f1"] = "corpus"
    """`corpus` scores all captions together, with an empty one for each missed object. The others
    add up the sentence scores of the matched objects. `mean` divides that by the objects, and `f1`
    also by the predictions, for precision, recall and F1."""
    reference_tokens: int | None = 30
    """References are cut to this many tokens. None keeps them whole."""
    splits_nr3d: bool = True
    """Whether Nr3D's sentences are tokenised afresh, with each character but a-z0-9 apart."""

    # How a pvcap model is run. A submission is taken as it is.
    min_score: float = 0.05
    """A box is dropped unless its best class score is above this."""
    min_points: int = 5
    """A box with fewer of the scan's points inside is dropped."""
    nms_iou: float = 0.25
    """The IoU threshold of non-maximum suppression, which works within each class."""
    beams: int = 5
    """The width of the beam search that decodes captions."""

    def select_boxes(
        self, boxes: np.ndarray, class_scores: np.ndarray, xyz: np.ndarray
    ) -> np.ndarray:
        """Drop a model's empty and low-scoring boxes, and then suppress its duplicates.

        Args:
            boxes: (K, 6) predicted boxes.
            class_scores: (K, C) scores from 0 to 1.
            xyz: (N, 3) the scan's points, in metres.

        Returns:
            The rows of the boxes to score, best first.
        """
        scores = class_scores.max(axis=1)
        point_counts = count_points_in_boxes(xyz, boxes, self.min_points)  # it stops at that many
        has_enough_points = point_counts >= self.min_points
        rows = np.flatnonzero(has_enough_points & (scores > self.min_score))
        class_ids = class_scores[rows].argmax(axis=1)
        return rows[nms(boxes[rows], scores[rows], class_ids, self.nms_iou)]

    def reference_sentence(self, caption: Caption) -> str:
        """Turn `caption` into a reference: tokenised, cut to length, between `sos` and `eos`."""
        # `supplied` keeps any blank tokens of the corpus's file, which count as words.
        tokens = caption.supplied or caption.tokens
        if self.splits_nr3d and caption.corpus == "nr3d":
            tokens = self.tokenize(caption.text, caption.corpus)
        return with_markers(tokens[: self.reference_tokens])

    def tokenize(self, text: str, corpus: str | None) -> tuple[str, ...]:
        """Split `text` into tokens, in the way that the references of `corpus` are split."""
        if self.splits_nr3d and corpus == "nr3d":
            return split_as_vote2cap(text)
        return tokenize(text)

    def match(self, boxes: np.ndarray, true_boxes: np.ndarray, threshold: float) -> np.ndarray:
        """Match predicted boxes to ground-truth boxes. Classes play no part.

        Args:
            boxes: (K, 6) predicted boxes.
            true_boxes: (M, 6) ground-truth boxes.
            threshold: The IoU that a match needs.

        Returns:
            (M,) for each ground-truth box the row of its prediction, or -1.
        """
        if len(boxes) == 0 or len(true_boxes) == 0:
            return np.full(len(true_boxes), -1)
        iou = box_iou(boxes, true_boxes)
        box_rows = np.arange(len(boxes))

        is_assigned = np.zeros(iou.shape, bool)
        if self.matching == "hungarian":
            from scipy.optimize import linear_sum_assignment  # on use: it is slow to import

            giou = _generalised_iou(iou, boxes, true_boxes)
            is_assigned[linear_sum_assignment(giou, maximize=True)] = True
        elif self.matching == "centre":
            distances = np.linalg.norm(boxes[:, None, :3] - true_boxes[:, :3], axis=2)
            is_assigned[box_rows, distances.argmin(axis=1)] = True
        else:
            is_assigned[box_rows, iou.argmax(axis=1)] = True
        is_assigned &= reaches_threshold(iou, threshold) if self.inclusive else iou > threshold

        # Of several boxes on one object, Scan2Cap keeps the last, and the others keep the best.
        priority = box_rows[:, None] + 1 if self.matching == "centre" else iou
        winners = (priority * is_assigned).argmax(axis=0)
        return np.where(is_assigned.any(axis=0), winners, -1)


PROTOCOLS = {
    "vote2cap": ScoringProtocol(name="vote2cap"),
    "scan2cap": ScoringProtocol(name="scan2cap", matching="centre", splits_nr3d=False, beams=1),
    "benchmark": ScoringProtocol(
        name="benchmark",
        matching="hungarian",
        inclusive=True,
        described_only=True,
        pooling="f1",
        reference_tokens=None,
        splits_nr3d=False,
    ),
    "formula": ScoringProtocol(name="formula", pooling="mean"),
}
"""The built-in protocols, by name."""


def get_protocol(name: str | ScoringProtocol = "vote2cap") -> ScoringProtocol:
    """Look up a protocol.

    Args:
        name: A key of `PROTOCOLS`, or a protocol, which is returned as it is.

    Raises:
        PvcapError: If there is no protocol of that name.
    """
    if isinstance(name, ScoringProtocol):
        return name
    if name not in PROTOCOLS:
        raise PvcapError(f"There is no protocol '{name}'. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]


def match_boxes(boxes: np.ndarray, true_boxes: np.ndarray, threshold: float) -> np.ndarray:
    """Match boxes under the default protocol.

    A prediction goes to the ground-truth box that it overlaps most, and each of those takes its
    best prediction.

    Args:
        boxes: (K, 6) predicted boxes.
        true_boxes: (M, 6) ground-truth boxes.
        threshold: The IoU that a match must exceed.

    Returns:
        (M,) for each ground-truth box the row of its prediction, or -1.
    """
    return get_protocol().match(boxes, true_boxes, threshold)


def with_markers(tokens: Iterable[str]) -> str:
    """Join `tokens` between `sos` and `eos`. Every protocol scores those two markers as words."""
    return " ".join(["sos", *tokens, "eos"])


def reaches_threshold(iou: np.ndarray, threshold: float) -> np.ndarray:
    """Tell where `iou` is at least `threshold`, allowing for the epsilon in an IoU's divisor."""
    return iou >= threshold - _IOU_TOLERANCE


def _generalised_iou(iou: np.ndarray, boxes: np.ndarray, true_boxes: np.ndarray) -> np.ndarray:
    """(K, M) GIoU: the IoU, less the share of the box enclosing both that neither fills."""
    centres, sizes = np.split(boxes[:, None].astype(float), 2, axis=2)
    true_centres, true_sizes = np.split(true_boxes[None].astype(float), 2, axis=2)
    union_volume = (sizes.prod(axis=2) + true_sizes.prod(axis=2)) / (1 + iou)
    spans = np.abs(centres - true_centres) + (sizes + true_sizes) / 2
    # Where one box holds the other along an axis, the larger size is the span.
    enclosing_volume = np.maximum(spans, np.maximum(sizes, true_sizes)).prod(axis=2)
    return iou - 1 + union_volume / (enclosing_volume + _VOLUME_EPSILON)
