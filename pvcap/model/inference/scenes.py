"""Reading a scene of any size, tile by tile, into one list of objects."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

import numpy as np

from pvcap.model.inference.detection import MIN_SCORE, detect
from pvcap.model.inference.objects import FoundObjects, find_attributes, listed_detections
from pvcap.model.inference.tiles import Tile, merge_tiles, split_into_tiles
from pvcap.model.inputs import prepare_scene
from pvcap.model.records import Detections, NetworkOutput
from pvcap.results import CaptionResult
from pvcap.scene import Scene

if TYPE_CHECKING:
    from pvcap.model.network import Network

T = TypeVar("T")


class SceneObjects(NamedTuple, Generic[T]):
    """A scene's K objects, best first."""

    objects: FoundObjects
    """Their boxes and attributes."""
    values: list[T]
    """What the language head gave for each."""
    instance: np.ndarray
    """(N,) int32: each point's object, or -1."""
    storeys: np.ndarray
    """(K,) each object's storey, from 0."""

    def result(self, class_names: Sequence[str], captions: list[str]) -> CaptionResult:
        """The objects as users get them, with the model's `class_names` and K `captions`."""
        return CaptionResult(
            boxes=self.objects.boxes,
            classes=self.objects.classes,
            scores=self.objects.scores,
            captions=captions,
            names=[class_names[category] for category in self.objects.classes],
            instance=self.instance,
            storeys=self.storeys,
            _make_graph=lambda rows: self.objects.take(rows).graph(),
        )


def find_objects(
    model: "Network",
    scene: Scene,
    min_score: float,
    run_language_head: Callable[[NetworkOutput, Detections, FoundObjects, Tile], list[T]],
) -> SceneObjects[T]:
    """Find a scene's objects. `caption` and `ground` both do it here, so their rows agree.

    Args:
        model: The network.
        scene: In metres, with z up.
        min_score: Fainter boxes are left out.
        run_language_head: Called for each tile while its features are at hand. It gives a value,
            such as a caption, for each of the tile's boxes. The values of those that the tile
            does not report are dropped.
    """
    per_tile = []
    values: list[T] = []
    tile_of_box: list[int] = []
    storey_of_box: list[int] = []
    box_of_point = np.full(len(scene.xyz), -1, np.int32)
    for tile_number, tile in enumerate(split_into_tiles(scene)):
        tensors = prepare_scene(tile.scene, model.config)
        output, [detections] = detect(model, [tensors], min(min_score, MIN_SCORE))
        detections = listed_detections(model, detections, min_score)
        objects, masks = find_attributes(model, output, detections, tile.scene)
        tile_values = run_language_head(output, detections, objects, tile)

        reported = np.flatnonzero(tile.reports(objects.boxes))
        new_rows = np.full(len(objects) + 1, -1, np.int32)
        new_rows[reported] = len(values) + np.arange(len(reported))
        masks = new_rows[masks][tile.kept_of_point]
        box_of_point[tile.point_indices[masks >= 0]] = masks[masks >= 0]
        per_tile.append(objects.take(reported))
        values += [tile_values[row] for row in reported]
        tile_of_box += [tile_number] * len(reported)
        storey_of_box += [tile.storey] * len(reported)

    objects = FoundObjects.concatenate(per_tile)
    tiles = np.array(tile_of_box, np.int64)
    rows, object_of_box = merge_tiles(objects.boxes, objects.classes, objects.scores, tiles)
    instance = np.append(object_of_box, -1).astype(np.int32)[box_of_point]
    storeys = np.array(storey_of_box, np.int64)[rows]
    return SceneObjects(objects.take(rows), [values[row] for row in rows], instance, storeys)
