"""From proposals to one box for each object."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from pvcap.class_map import best_classes
from pvcap.model.heads.detection import DetectionHead
from pvcap.model.ops.download import download
from pvcap.model.records import Detections, NetworkOutput, SceneTensors

if TYPE_CHECKING:
    from pvcap.model.network import Network

MIN_SCORE = 0.05
"""A proposal that scores no more than this plays no part."""
SAME_OBJECT_IOU = 0.25
"""Two boxes that overlap by more than this are taken for one object."""

_CALIBRATION_POWER = 3  # a box's odds of being right grow as this power of its raw score


@torch.no_grad()
def detect(
    model: "Network", scenes: Sequence[SceneTensors], min_score: float = MIN_SCORE
) -> tuple[NetworkOutput, list[Detections]]:
    """Run `model` on a batch of `scenes`.

    Returns:
        The network's output, and each scene's boxes that score above `min_score`, best first.
    """
    output = model.propose([scene.to(model.device) for scene in scenes])
    return output, select_detections(model.head, output, min_score)


@torch.no_grad()
def select_detections(
    head: DetectionHead, output: NetworkOutput, min_score: float
) -> list[Detections]:
    """Each scene's boxes in `output` that `head` keeps and that beat `min_score`, best first."""
    if min_score in output.detections:
        return output.detections[min_score]
    proposals = output.proposals
    class_scores = proposals.class_scores()
    rows = (class_scores.amax(1) > min(min_score, MIN_SCORE)).nonzero()[:, 0]
    columns = proposals.boxes, class_scores, proposals.scene, proposals.xyz
    indices, boxes, scores, candidate_scene, candidate_xyz = download(
        rows, *(column[rows] for column in columns)
    )
    candidates = Detections(boxes, scores, indices)

    detections = []
    for scene in range(output.num_scenes):
        in_scene = np.flatnonzero(candidate_scene == scene)
        xyz = candidate_xyz[in_scene]
        survivors = head.suppress(candidates.take(in_scene), xyz, output.num_views)
        scores = survivors.class_scores.max(axis=1)
        best_first = np.argsort(-scores, kind="stable")
        detections.append(survivors.take(best_first[: (scores > min_score).sum()]))
    output.detections[min_score] = detections
    return detections


def classes_and_scores(model: "Network", class_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's class and score as users get them, from `model`'s (D, C) `class_scores`.

    With `head.even_odds`, a score is the chance that the box is right.
    """
    classes, scores = best_classes(class_scores, model.label_set)
    even_odds = model.config.head.even_odds
    if even_odds is None:
        return classes, scores
    odds_of_being_right = (scores / even_odds) ** _CALIBRATION_POWER
    return classes, odds_of_being_right / (1 + odds_of_being_right)
