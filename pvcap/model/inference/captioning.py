"""`model.caption`: the objects of a scene, each with a mask and a sentence."""

from typing import TYPE_CHECKING

from pvcap.model.inference.checking import checked_captions
from pvcap.model.inference.decoding import best_captions
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.inference.scenes import find_objects
from pvcap.model.ops.tf32 import in_tf32
from pvcap.model.records import Detections, NetworkOutput
from pvcap.results import CaptionResult
from pvcap.scene import Scene
from pvcap.text import detokenize

if TYPE_CHECKING:
    from pvcap.model.network import Network


@in_tf32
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

    found = find_objects(model, scene, min_score, write_captions)
    return found.result(model.label_set.classes, [detokenize(tokens) for tokens in found.values])
