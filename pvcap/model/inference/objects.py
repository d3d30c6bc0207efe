"""The objects that a network found, with all that their scene graph needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from pvcap.geometry import mean_colours, nms
from pvcap.graph import SceneGraph
from pvcap.graph.naming import NameMatch, match_name
from pvcap.model.inference.decoding import best_captions
from pvcap.model.inference.detection import SAME_OBJECT_IOU, classes_and_scores
from pvcap.model.records import Detections, NetworkOutput
from pvcap.scene import Scene
from pvcap.text.colour_names import object_colours
from pvcap.text.nouns import is_generic
from pvcap.text.parser import parse

if TYPE_CHECKING:
    from pvcap.model.network import Network

_MIN_CLASS_PROBABILITY = 0.05  # a class that is less likely is not passed to the graph
_MIN_COLOUR_SHARE = 0.6  # of a mask's points. It is over half, since a mask is not exact.


@dataclass(frozen=True, eq=False)
class FoundObjects:
    """K objects. Every field has a row for each."""

    boxes: np.ndarray
    """(K, 6)."""
    classes: np.ndarray
    """(K,) indices into the model's classes."""
    scores: np.ndarray
    """(K,) from 0 to 1, as users get them."""
    names: np.ndarray
    """(K,) strings: the class, or for a catch-all such as `others`, the caption head's noun."""
    class_probabilities: np.ndarray
    """(K,) mappings from each name that the object may have to its probability."""
    colours: np.ndarray
    """(K, 3) mean RGB from 0 to 255, or NaN where that is unknown."""
    colour_names: np.ndarray
    """(K,) strings: the colour that most of the object's points have, or an empty one."""

    def __len__(self) -> int:
        return len(self.boxes)

    def take(self, rows: np.ndarray) -> Self:
        """Only the objects in these `rows`, in that order."""
        return type(self)(*(column[rows] for column in vars(self).values()))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The objects of all the `parts`, of which there is at least one."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def graph(self, use_encoder: bool = True) -> SceneGraph:
        """Their scene graph, with the same rows. Unless `use_encoder`, it has only its lexicon."""
        return SceneGraph(
            self.names.tolist(),
            self.boxes,
            self.colours,
            scores=self.scores.clip(0, 1),
            class_probabilities=self.class_probabilities.tolist(),
            encoder=None if use_encoder else False,
        )


def listed_detections(model: "Network", detections: Detections, min_score: float) -> Detections:
    """Those of `model`'s `detections` that users see: one for each object, above `min_score`."""
    classes, scores = classes_and_scores(model, detections.class_scores)
    kept = nms(detections.boxes, scores, classes, SAME_OBJECT_IOU)
    return detections.take(kept[scores[kept] > min_score])


def find_attributes(
    model: "Network", output: NetworkOutput, detections: Detections, scene: Scene
) -> tuple[FoundObjects, np.ndarray]:
    """Work out each box's name, score, mask and colour.

    Args:
        model: The network.
        output: Its output for a batch of one scene.
        detections: Boxes that came of that.
        scene: That scene.

    Returns:
        The objects, and (N,) each point's row among them, or -1.
    """
    masks = model.head.point_masks(output, detections, scene.xyz)
    classes, scores = classes_and_scores(model, detections.class_scores)
    class_names = model.label_set.classes
    names = np.array([class_names[category] for category in classes], object)
    unnamed = np.flatnonzero([is_generic(name) for name in names])
    captions = best_captions(model, output, detections.take(unnamed), beams=1)
    for row, tokens in zip(unnamed.tolist(), captions, strict=True):
        noun = parse(tokens).subject.noun
        # A noun for one of the other classes would overrule the detector.
        if noun and all(match_name(noun, name) > NameMatch.SIBLING for name in class_names):
            names[row] = " ".join(noun)

    totals = detections.class_scores.sum(axis=1, keepdims=True)
    class_probabilities = np.empty(len(names), object)
    for row, probabilities in enumerate(detections.class_scores / totals.clip(1e-9)):
        likely = np.flatnonzero(probabilities >= _MIN_CLASS_PROBABILITY)
        class_probabilities[row] = {
            names[row] if category == classes[row] else class_names[category]: probability
            for category, probability in zip(likely, probabilities[likely].tolist(), strict=True)
        }
    colours = np.full((len(names), 3), np.nan)
    colour_names = np.full(len(names), "", object)
    if scene.rgb is not None:
        colours = mean_colours(scene.rgb, masks, len(names))
        commonest = object_colours(scene.rgb, masks, len(names), _MIN_COLOUR_SHARE)
        colour_names[:] = [name or "" for name in commonest]
    objects = FoundObjects(
        detections.boxes, classes, scores, names, class_probabilities, colours, colour_names
    )
    return objects, masks
