"""`model.caption`: the objects of a scene of any size, each with a mask and a sentence."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from pvcap.class_map import best_classes
from pvcap.geometry import nms
from pvcap.model.inference.decoding import best_captions, caption_log_likelihoods
from pvcap.model.inference.detection import MIN_SCORE, SAME_OBJECT_IOU, classes_and_scores, detect
from pvcap.model.inference.tiles import merge_tiles, split_into_tiles
from pvcap.model.inputs import prepare_scene
from pvcap.model.records import CaptionPrompt, Detections, NetworkOutput
from pvcap.model.results import CaptionResult
from pvcap.scene import Scene
from pvcap.text import detokenize
from pvcap.text.colour_names import object_colours
from pvcap.text.true_sentences import true_sentences

if TYPE_CHECKING:
    from pvcap.model.network import Network


def caption(model: "Network", scene: Scene, min_score: float | None, beams: int) -> CaptionResult:
    """`Network.caption`, which describes `scene`, `min_score` and `beams`, for this `model`."""
    if min_score is None:
        min_score = model.config.head.min_score
    tile_boxes = []
    tile_class_scores = []
    tile_of_box: list[int] = []
    captions: list[str] = []
    box_of_point = np.full(len(scene.xyz), -1, np.int32)
    for tile_number, tile in enumerate(split_into_tiles(scene)):
        tensors = prepare_scene(tile.scene, model.config)
        output, [detections] = detect(model, [tensors], min(min_score, MIN_SCORE))
        classes, scores = classes_and_scores(model, detections.class_scores)
        kept = nms(detections.boxes, scores, classes, SAME_OBJECT_IOU)
        detections = detections.take(kept[scores[kept] > min_score])
        masks = model.head.point_masks(output, detections, tile.scene.xyz)
        sentences = _sentences(model, output, detections, masks, tile.scene.rgb, beams)

        reported = np.flatnonzero(tile.reports(detections.boxes))
        new_rows = np.full(len(detections) + 1, -1, np.int32)
        new_rows[reported] = len(captions) + np.arange(len(reported))
        masks = new_rows[masks][tile.kept_of_point]
        box_of_point[tile.point_indices[masks >= 0]] = masks[masks >= 0]
        captions += [detokenize(sentences[row]) for row in reported]
        tile_boxes.append(detections.boxes[reported])
        tile_class_scores.append(detections.class_scores[reported])
        tile_of_box += [tile_number] * len(reported)

    boxes = np.concatenate(tile_boxes)
    classes, scores = classes_and_scores(model, np.concatenate(tile_class_scores))
    rows, object_of_box = merge_tiles(boxes, classes, scores, np.array(tile_of_box, np.int64))
    return CaptionResult(
        boxes=boxes[rows],
        classes=classes[rows],
        scores=scores[rows],
        captions=[captions[row] for row in rows],
        names=[model.label_set.classes[category] for category in classes[rows]],
        instance=np.append(object_of_box, -1).astype(np.int32)[box_of_point],
    )


@torch.no_grad()
def _sentences(
    model: "Network",
    output: NetworkOutput,
    detections: Detections,
    masks: np.ndarray,
    rgb: np.ndarray | None,
    beams: int,
) -> list[tuple[str, ...]]:
    """The head's own captions. With `caption.constrained`, the likeliest of the true sentences."""
    if model.captioner is None or not model.config.caption.constrained:
        return best_captions(model, output, detections, beams)
    classes, scores = best_classes(detections.class_scores, model.label_set)
    names = [model.label_set.classes[category] for category in classes]
    colours = [None] * len(names) if rgb is None else object_colours(rgb, masks, len(names))
    options = true_sentences(names, colours, detections.boxes, scores)
    chosen = []
    for sentences, *prompt in zip(options, *model.prompt_for(output, detections), strict=True):
        repeated = CaptionPrompt(*(part.expand(len(sentences), *part.shape) for part in prompt))
        chosen.append(sentences[caption_log_likelihoods(model, repeated, sentences).argmax()])
    return chosen
