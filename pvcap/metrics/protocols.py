"""The rules by which boxes are matched to objects and captions are counted."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from pvcap.config import Config
from pvcap.errors import PvcapError
from pvcap.geometry import box_iou, nms, points_in_boxes
from pvcap.scene import Caption
from pvcap.text import tokenize
from pvcap.text.tokens import split_characters

THRESHOLDS = (0.25, 0.5)


class Protocol(Config):
    """The defaults are Vote2Cap-DETR's."""

    name: str
    matching: Literal["overlap", "centre", "hungarian"] = "overlap"
    inclusive: bool = False
    """Whether an IoU equal to the threshold is enough."""
    described_only: bool = False
    """Whether objects that nobody described are left out of the truth."""
    pooling: Literal["corpus", "mean", "f1"] = "corpus"
    """`corpus` scores all captions together, with an empty one for each miss. The others add up
    the sentence scores of the hits, and divide by the objects, or also by the predictions."""
    reference_tokens: int | None = 30
    """References are cut to this many tokens."""
    splits_nr3d: bool = True
    """Whether Nr3D's sentences are tokenised afresh, with each character but a-z0-9 apart."""

    # How a model of ours is run. A submission is taken as it is.
    min_score: float = 0.05
    min_points: int = 5
    """A box with fewer of the scan's points inside is dropped."""
    nms_iou: float = 0.25
    beams: int = 5

    def survivors(self, boxes: np.ndarray, class_scores: np.ndarray, xyz: np.ndarray) -> np.ndarray:
        """The rows that get scored, best first."""
        scores = class_scores.max(axis=1)
        filled = points_in_boxes(xyz, boxes, self.min_points) >= self.min_points
        rows = np.flatnonzero(filled & (scores > self.min_score))
        return rows[nms(boxes[rows], scores[rows], class_scores[rows].argmax(axis=1), self.nms_iou)]

    def reference(self, caption: Caption) -> str:
        tokens = caption.supplied or caption.tokens
        if self.splits_nr3d and caption.corpus == "nr3d":
            tokens = self.tokens(caption.text, caption.corpus)
        return marked(tokens[: self.reference_tokens])

    def tokens(self, text: str, corpus: str | None) -> tuple[str, ...]:
        """Split as this corpus's references are."""
        if self.splits_nr3d and corpus == "nr3d":
            return split_characters(text)
        return tokenize(text)

    def match(self, boxes: np.ndarray, truth: np.ndarray, threshold: float) -> np.ndarray:
        """For each true box, the row of its prediction, or -1. Classes play no part."""
        if len(boxes) == 0 or len(truth) == 0:
            return np.full(len(truth), -1)
        iou, claims = box_iou(boxes, truth), np.zeros((len(boxes), len(truth)), bool)
        if self.matching == "hungarian":
            from scipy.optimize import linear_sum_assignment  # on use: it is slow to import

            claims[linear_sum_assignment(_generalised(iou, boxes, truth), maximize=True)] = True
        elif self.matching == "centre":
            distances = np.linalg.norm(boxes[:, None, :3] - truth[:, :3], axis=2)
            claims[np.arange(len(boxes)), distances.argmin(axis=1)] = True
        else:
            claims[np.arange(len(boxes)), iou.argmax(axis=1)] = True
        claims &= reaches(iou, threshold) if self.inclusive else iou > threshold
        merit = np.arange(1, len(boxes) + 1)[:, None] if self.matching == "centre" else iou
        return np.where(claims.any(axis=0), (merit * claims).argmax(axis=0), -1)


PROTOCOLS = {
    rules.name: rules
    for rules in (
        Protocol(name="vote2cap"),
        Protocol(name="scan2cap", matching="centre", splits_nr3d=False, beams=1),
        Protocol(
            name="benchmark",
            matching="hungarian",
            inclusive=True,
            described_only=True,
            pooling="f1",
            reference_tokens=None,
            splits_nr3d=False,
        ),
        Protocol(name="formula", pooling="mean"),
    )
}


def protocol(name: str | Protocol = "vote2cap") -> Protocol:
    if isinstance(name, Protocol):
        return name
    if name not in PROTOCOLS:
        raise PvcapError(f"There is no protocol '{name}'. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]


def match_boxes(boxes: np.ndarray, truth: np.ndarray, threshold: float) -> np.ndarray:
    """A prediction goes to the true box that it overlaps most, and each takes its best."""
    return protocol().match(boxes, truth, threshold)


def marked(tokens: Iterable[str]) -> str:
    """Every protocol scores the two markers as words."""
    return " ".join(["sos", *tokens, "eos"])


def reaches(iou: np.ndarray, threshold: float) -> np.ndarray:
    """At least the threshold, but for the 1e-8 in an IoU's divisor."""
    return iou >= threshold - 1e-7


def _generalised(iou: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """GIoU: less the share of the box round both that neither fills."""
    a, b = a[:, None].astype(float), b[None].astype(float)
    union = (a[..., 3:].prod(axis=2) + b[..., 3:].prod(axis=2)) / (1 + iou)
    spans = np.abs(a[..., :3] - b[..., :3]) + (a[..., 3:] + b[..., 3:]) / 2
    hull = np.maximum(spans, np.maximum(a[..., 3:], b[..., 3:])).prod(axis=2)
    return iou - 1 + union / (hull + 1e-8)
