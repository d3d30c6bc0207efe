"""What a model predicts for one scan under a scoring protocol."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from torch import tensor

from pvcap.class_map import class_map, map_class_scores
from pvcap.metrics import Predictions, ScoringProtocol
from pvcap.metrics.records import SentenceKey, sentences_by_key
from pvcap.model import Network
from pvcap.model.inference.decoding import best_captions
from pvcap.model.inference.detection import detect
from pvcap.model.inference.grounding import rank_candidates, score_candidates
from pvcap.model.inputs import prepare_scene
from pvcap.scene import Scene
from pvcap.text import detokenize
from pvcap.train.distributed import Job


class ScanPredictions(NamedTuple):
    """A model's answers to both tasks, for one scan."""

    predictions: Predictions
    """Its boxes, class scores and captions."""
    grounded_boxes: dict[SentenceKey, np.ndarray]
    """A (6,) box for each of the scan's sentences, if they were asked."""


def predict_scan(
    model: Network,
    scene: Scene,
    protocol: ScoringProtocol,
    corpus: str | None,
    *,
    caption: bool = True,
    ground: bool = False,
) -> ScanPredictions:
    """Read a scan once for both tasks. Only the boxes that will be scored get a caption.

    Args:
        model: In evaluation mode. Its classes are mapped to the scene's, if those differ.
        scene: The scan, with its sentences.
        protocol: It chooses the boxes, and the width of the search.
        corpus: Whose sentences are grounded.
        caption: Whether to caption the boxes.
        ground: Whether to ground the sentences.
    """
    output, [detections] = detect(model, [prepare_scene(scene, model.config)], protocol.min_score)
    if model.label_set.classes != scene.label_set.classes:
        mapping = class_map(model.label_set, scene.label_set)
        assert mapping is not None
        class_scores = map_class_scores(
            detections.class_scores, mapping, len(scene.label_set.classes)
        )
        detections = replace(detections, class_scores=class_scores)
    scored_rows = protocol.select_boxes(detections.boxes, detections.class_scores, scene.xyz)
    detections = detections.take(scored_rows)

    captions: list[tuple[str, ...]] = [()] * len(detections)
    if caption:
        captions = best_captions(model, output, detections, protocol.beams)
    if corpus == "nr3d" and protocol.splits_nr3d:
        captions = [protocol.tokenize(detokenize(tokens), corpus) for tokens in captions]
    texts = [" ".join(tokens) for tokens in captions]
    predictions = Predictions(detections.boxes, detections.class_scores, texts)

    sentences = sentences_by_key(scene.objects, corpus) if ground else {}
    grounded_boxes = {}
    if sentences:
        tokens = [sentence.tokens for sentence in sentences.values()]
        results = rank_candidates(score_candidates(model, output, detections, tokens), top=1)
        for key, result in zip(sentences, results, strict=True):
            grounded_boxes[key] = result.boxes[0] if len(result.boxes) else np.zeros(6)
    return ScanPredictions(predictions, grounded_boxes)


def gather_predictions(by_scan: dict[int, ScanPredictions], job: Job) -> dict[int, ScanPredictions]:
    """The predictions `by_scan` of all the processes of `job`, together."""
    if job.world_size == 1:
        return by_scan
    as_tensors = [
        (
            row,
            tensor(scan.predictions.boxes),
            tensor(scan.predictions.class_scores),
            scan.predictions.captions,
            {key: tensor(box) for key, box in scan.grounded_boxes.items()},
        )
        for row, scan in by_scan.items()
    ]
    gathered = {}
    for row, boxes, class_scores, captions, grounded_boxes in chain(*job.gather(as_tensors)):
        gathered[row] = ScanPredictions(
            Predictions(boxes.numpy(), class_scores.numpy(), captions),
            {key: box.numpy() for key, box in grounded_boxes.items()},
        )
    return gathered
