"""From a model's boxes and captions to the scores in the papers' tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pvcap.config import Config
from pvcap.errors import PvcapError
from pvcap.geometry import box_iou, nms, points_in_boxes
from pvcap.metrics.captions import score_captions
from pvcap.metrics.detection import average_precision
from pvcap.scene import Objects

THRESHOLDS = (0.25, 0.5)
TITLES = {"cider": "CIDEr", "bleu4": "BLEU-4", "rouge_l": "ROUGE-L", "map": "mAP", "ar": "AR"}


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a model says of one scene, best first."""

    boxes: np.ndarray
    """(K, 6)."""
    class_scores: np.ndarray
    """(K, classes), each between 0 and 1."""
    captions: Sequence[str]
    """Tokens joined by spaces. Empty strings, if the model only detects."""

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def classes(self) -> np.ndarray:
        return self.class_scores.argmax(axis=1)

    @property
    def scores(self) -> np.ndarray:
        return self.class_scores.max(axis=1)


class Protocol(Config):
    name: str
    min_score: float
    min_points: int
    """A box with fewer of the scan's points inside is dropped."""
    nms_iou: float
    reference_tokens: int
    """References are cut to this many tokens."""
    beams: int

    def survivors(self, boxes: np.ndarray, class_scores: np.ndarray, xyz: np.ndarray) -> np.ndarray:
        """The rows that get scored, best first."""
        scores = class_scores.max(axis=1)
        filled = points_in_boxes(xyz, boxes, self.min_points) >= self.min_points
        rows = np.flatnonzero(filled & (scores > self.min_score))
        return rows[nms(boxes[rows], scores[rows], class_scores[rows].argmax(axis=1), self.nms_iou)]


PROTOCOLS = {
    "vote2cap": Protocol(
        name="vote2cap", min_score=0.05, min_points=5, nms_iou=0.25, reference_tokens=30, beams=5
    )
}


def protocol(name: str = "vote2cap") -> Protocol:
    if name not in PROTOCOLS:
        raise PvcapError(f"There is no protocol '{name}'. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]


def match_boxes(boxes: np.ndarray, truth: np.ndarray, threshold: float) -> np.ndarray:
    """For each true box, the row of its prediction, or -1.

    A prediction goes to the true box that it overlaps most, whatever the classes. Of those
    over `threshold`, each true box takes the one that overlaps it most.
    """
    if len(boxes) == 0 or len(truth) == 0:
        return np.full(len(truth), -1)
    iou = box_iou(boxes, truth)
    iou *= np.arange(len(truth)) == iou.argmax(axis=1, keepdims=True)
    return np.where(iou.max(axis=0) > threshold, iou.argmax(axis=0), -1)


def score_scenes(
    predictions: Sequence[Predictions],
    truths: Sequence[Objects],
    rules: Protocol,
    corpus: str | None,
) -> dict[str, float]:
    """Scores from 0 to 100, under keys such as `cider@0.5` and `map@0.25`.

    `predictions` have passed `rules.survivors`. Captions are scored against `corpus`, unless
    that is None or describes none of the objects.
    """
    scores: dict[str, float] = {}
    for threshold in THRESHOLDS:
        found = _detection_scores(predictions, truths, threshold)
        if corpus is not None:
            found = _caption_scores(predictions, truths, rules, corpus, threshold) | found
        scores |= {f"{name}@{threshold}": 100 * value for name, value in found.items()}
    return scores


def _caption_scores(
    predictions: Sequence[Predictions],
    truths: Sequence[Objects],
    rules: Protocol,
    corpus: str,
    threshold: float,
) -> dict[str, float]:
    """Every described object is scored. One that was missed has the empty caption."""

    def marked(tokens: Sequence[str]) -> str:
        return " ".join(["sos", *tokens, "eos"])

    candidates, references = [], []
    for said, truth in zip(predictions, truths, strict=True):
        matches = match_boxes(said.boxes, truth.boxes, threshold)
        for row, captions in zip(matches, truth.caption_rows(corpus), strict=True):
            if captions:
                candidates.append(marked(said.captions[row].split() if row >= 0 else ()))
                references.append([marked(c.tokens[: rules.reference_tokens]) for c in captions])
    return score_captions(candidates, references) if candidates else {}


def _detection_scores(
    predictions: Sequence[Predictions], truths: Sequence[Objects], threshold: float
) -> dict[str, float]:
    """Each box is a detection of every class. A class with no objects is left out of the mean."""
    classes = np.concatenate([truth.classes for truth in truths])
    firsts = np.cumsum([0, *map(len, truths)])
    overlaps = [box_iou(p.boxes, t.boxes) for p, t in zip(predictions, truths, strict=True)]
    per_class = []
    for category, objects in zip(*np.unique(classes, return_counts=True), strict=True):
        # The padding gives a scene without such objects an overlap of 0.
        ious = [
            np.pad(iou * (truth.classes == category), ((0, 0), (0, 1)))
            for iou, truth in zip(overlaps, truths, strict=True)
        ]
        per_class.append(
            average_precision(
                np.concatenate([said.class_scores[:, category] for said in predictions]),
                np.concatenate(
                    [iou.argmax(axis=1) + n for iou, n in zip(ious, firsts, strict=False)]
                ),
                np.concatenate([iou.max(axis=1) for iou in ious]),
                objects,
                threshold,
            )
        )
    mean_ap, mean_recall = np.mean(per_class, axis=0).tolist() if per_class else (0.0, 0.0)
    return {"map": mean_ap, "ar": mean_recall}
