"""`model.caption`: the objects of a scene, each with a mask and a sentence."""

from typing import TYPE_CHECKING

import numpy as np

from pvcap.model.inference.checking import checked_captions
from pvcap.model.inference.decoding import best_captions
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.inference.scenes import find_objects
from pvcap.model.inference.tiles import Tile
from pvcap.model.ops.tf32 import in_tf32
from pvcap.model.records import Detections, NetworkOutput
from pvcap.results import CaptionResult
from pvcap.scene import Scene
from pvcap.text import detokenize

if TYPE_CHECKING:
    from pvcap.model.network import Network
    from pvcap.photos import Photos


@in_tf32
def caption(
    model: "Network",
    scene: Scene,
    min_score: float,
    beams: int,
    checked: bool,
    photos: "Photos | None" = None,
) -> CaptionResult:
    """`Network.caption` of `model`: `scene`, `min_score`, `beams`, `checked`, `photos`."""
    if photos is not None:
        photos.check_scene(scene)

    def write_captions(
        output: NetworkOutput, detections: Detections, objects: FoundObjects, tile: Tile
    ) -> list[tuple[str, ...]]:
        if not checked:
            return best_captions(model, output, detections, beams)
        is_wanted = tile.reports(objects.boxes)
        xyz = tile.scene.xyz  # the walls of another storey hide nothing here
        return checked_captions(model, output, detections, objects, xyz, beams, is_wanted)

    found = find_objects(model, scene, min_score, write_captions)
    captions = [detokenize(tokens) for tokens in found.values]
    if photos is not None:
        from pvcap.photos.captions import refine_caption  # on use: few scans have any

        for row, name in enumerate(found.objects.names):
            points = np.flatnonzero(found.instance == row)
            captions[row] = refine_caption(photos, points, name, captions[row])
    return found.result(model.label_set.classes, captions)
