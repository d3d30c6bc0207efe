"""What a model predicts for one scan under a scoring protocol."""

from collections.abc import Mapping
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from torch import tensor

from pvcap.class_map import class_map, map_class_scores
from pvcap.graph import MAX_OBJECTS
from pvcap.metrics import Predictions, ScoringProtocol
from pvcap.metrics.grounding_protocols import GroundingAnswer, GroundingProtocol
from pvcap.metrics.records import SentenceKey
from pvcap.model import Network
from pvcap.model.inference.checking import checked_captions
from pvcap.model.inference.decoding import best_captions
from pvcap.model.inference.detection import detect
from pvcap.model.inference.grounding import head_logits, rank_objects
from pvcap.model.inference.grounding_logits import best_of_all_candidates, detections_for_boxes
from pvcap.model.inference.objects import find_attributes, listed_detections
from pvcap.model.inputs import prepare_scene
from pvcap.model.ops.tf32 import in_tf32
from pvcap.model.records import Detections, NetworkOutput, Tokens
from pvcap.scene import Objects, Scene
from pvcap.text import detokenize
from pvcap.train.distributed import Job

GroundingMode = Literal["best", "all", "given"]
GROUNDING_MODES: dict[str, GroundingMode] = {
    "scanrefer": "best",
    "multi3drefer": "all",
    "referit3d": "given",
}
"""How a model answers under each grounding protocol."""


class ScanPredictions(NamedTuple):
    """A model's answers to both tasks, for one scan."""

    predictions: Predictions
    """Its boxes, class scores and captions."""
    grounded_boxes: dict[SentenceKey, np.ndarray]
    """For each of the scan's sentences that were asked, (n, 6) boxes, likeliest first."""


@in_tf32
def predict_scan(
    model: Network,
    scene: Scene,
    protocol: ScoringProtocol,
    *,
    corpus: str | None = None,
    caption: bool = True,
    sentences: Mapping[SentenceKey, Tokens] | None = None,
    grounding_mode: GroundingMode = "best",
    checked: bool = False,
) -> ScanPredictions:
    """Read a scan once for both tasks. Only the boxes that will be scored get a caption.

    Args:
        model: In evaluation mode. Its classes are mapped to the scene's, if those differ.
        scene: The scan.
        protocol: It chooses the boxes, and the width of the search.
        corpus: The corpus that the captions will be compared with.
        caption: Whether to caption the boxes.
        sentences: The sentences to ground.
        grounding_mode: `best` for the likeliest detection, `all` for every detection that fits,
            or `given` for the likeliest of the scan's true boxes.
        checked: Whether the scene graph takes part, as it does in `caption` and `ground`.
    """
    output, [all_detections] = detect(model, [prepare_scene(scene, model.config)])
    class_scores = all_detections.class_scores
    if model.label_set.classes != scene.label_set.classes:
        mapping = class_map(model.label_set, scene.label_set)
        assert mapping is not None
        class_scores = map_class_scores(class_scores, mapping, len(scene.label_set.classes))
    scored_rows = protocol.select_boxes(all_detections.boxes, class_scores, scene.xyz)
    detections = all_detections.take(scored_rows)

    captions: list[tuple[str, ...]] = [()] * len(detections)
    if caption and checked and model.captioner is not None:
        objects, _ = find_attributes(model, output, detections, scene)
        captions = checked_captions(model, output, detections, objects, scene.xyz, protocol.beams)
    elif caption:
        captions = best_captions(model, output, detections, protocol.beams)
    if corpus == "nr3d" and protocol.splits_nr3d:
        captions = [protocol.tokenize(detokenize(tokens), corpus) for tokens in captions]
    texts = [" ".join(tokens) for tokens in captions]
    predictions = Predictions(detections.boxes, class_scores[scored_rows], texts)
    if not sentences:
        return ScanPredictions(predictions, {})

    if grounding_mode == "given":
        detections = detections_for_boxes(output, scene.objects.boxes)
    elif checked:
        detections = listed_detections(model, all_detections, model.config.head.min_score)
    tokens = list(sentences.values())
    boxes = _ground(model, scene, output, detections, tokens, grounding_mode, checked)
    return ScanPredictions(predictions, dict(zip(sentences, boxes, strict=True)))


def _ground(
    model: Network,
    scene: Scene,
    output: NetworkOutput,
    detections: Detections,
    sentences: list[Tokens],
    mode: GroundingMode,
    checked: bool,
) -> list[np.ndarray]:
    """(n, 6) boxes for each sentence."""
    if not checked and mode != "given" and model.grounder is not None:
        return list(best_of_all_candidates(model, output, sentences)[:, None])
    objects, _ = find_attributes(model, output, detections, scene)
    graph = objects.graph(use_encoder=False) if checked and len(objects) <= MAX_OBJECTS else None
    logits = head_logits(model, output, detections, sentences, checked)
    boxes = []
    for tokens, sentence_logits in zip(sentences, logits.T, strict=True):
        result = rank_objects(model, objects, graph, tokens, sentence_logits)
        if mode == "given" and not len(result.boxes):  # one of them is known to be meant
            result = rank_objects(model, objects, None, tokens, sentence_logits)
        boxes.append(result.best(None if mode == "all" and checked else 1).boxes)
    return boxes


def grounding_answers(
    scan: ScanPredictions, objects: Objects, protocol: GroundingProtocol
) -> dict[SentenceKey, GroundingAnswer]:
    """The boxes of a `scan` with these true `objects`, in the form that `protocol` scores."""
    answers: dict[SentenceKey, GroundingAnswer] = {}
    for key, boxes in scan.grounded_boxes.items():
        if protocol.takes_several_boxes:
            answers[key] = boxes
        elif GROUNDING_MODES[protocol.name] == "given":
            is_chosen = (objects.boxes == boxes[:, None]).all(axis=2).any(axis=0)
            answers[key] = int(objects.ids[is_chosen][0]) if is_chosen.any() else -1
        else:
            answers[key] = boxes[0] if len(boxes) else np.zeros(6)
    return answers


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
