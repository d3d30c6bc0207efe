"""`model.caption`: the objects of a scene, each with a mask and a sentence."""

from typing import TYPE_CHECKING

from pvcap.model.inference.checking import checked_captions
from pvcap.model.inference.decoding import best_captions
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.inference.scenes import find_objects
from pvcap.model.records import Detections, NetworkOutput
from pvcap.results import CaptionResult
from pvcap.scene import Scene
from pvcap.text import detokenize

if TYPE_CHECKING:
    from pvcap.model.network import Network


def caption(
    model: "Network", scene: Scene, min_score: float, beams: int, checked: bool
) -> CaptionResult:
    """`Network.caption` of `model`, with its `scene`, `min_score`, `beams` and `checked`."""

    def write_captions(
        output: NetworkOutput, detections: Detections, objects: FoundObjects
    ) -> list[tuple[str, ...]]:
        if checked:
            return checked_captions(model, output, detections, objects, scene.xyz, beams)
        return best_captions(model, output, detections, beams)

    objects, captions, instance = find_objects(model, scene, min_score, write_captions)
    return CaptionResult(
        boxes=objects.boxes,
        classes=objects.classes,
        scores=objects.scores,
        captions=[detokenize(tokens) for tokens in captions],
        names=[model.label_set.classes[category] for category in objects.classes],
        instance=instance,
        _make_graph=objects.graph,
    )
