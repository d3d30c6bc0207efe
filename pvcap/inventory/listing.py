"""The inventory of a scan, from a model's result."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import mean_colours, sort_by_group
from pvcap.graph import MAX_OBJECTS
from pvcap.inventory.fitting import FittedBox, fit_box
from pvcap.inventory.rooms import Storey, survey_building
from pvcap.inventory.supports import find_supports
from pvcap.results import CaptionResult
from pvcap.scene import Scene
from pvcap.text.colour_names import object_colours


class InventoryItem(NamedTuple):
    """One object of a scan."""

    id: int
    """Its row in the model's result, plus 1."""
    name: str
    """Its class."""
    score: float
    """From 0 to 1."""
    caption: str
    """Its sentence."""
    storey: int
    """The `number` of its storey, from 1."""
    box: FittedBox
    """The box that fits its points, in the frame and units of the scan's file."""
    colour: str | None
    """The name of the colour that at least half its points have, if any."""
    rgb: tuple[int, ...] | None
    """Its mean red, green and blue from 0 to 255, or None if the scan has no colour."""
    on: int | str | None
    """The id of the object that it stands on, or "floor" or "wall", or None if that is unclear."""


@dataclass(frozen=True, eq=False)
class Inventory:
    """What a scan of N points holds."""

    objects: list[InventoryItem]
    """Best first."""
    storeys: list[Storey]
    """From the lowest. A single room has one."""
    instance: np.ndarray = field(repr=False)
    """(N,) int32: each of the scene's points' object, as a row of `objects`, or -1."""
    shell: np.ndarray = field(repr=False)
    """(N,) uint8: 0 for a point on a floor, 1 on a wall, 2 on a ceiling, and else 3."""
    _result: CaptionResult = field(repr=False)

    @property
    def counts(self) -> dict[str, int]:
        """How many objects each class has, commonest first."""
        return dict(Counter(item.name for item in self.objects).most_common())

    @cached_property
    def relations(self) -> list[tuple[int, str, int]]:
        """Up to three (id, relation, id) triples for each object, such as (3, 'next to', 1)."""
        triples = self._result.storey_graphs.relations
        return sorted((row + 1, relation, anchor + 1) for row, relation, anchor in triples)


def take_inventory(scene: Scene, result: CaptionResult) -> Inventory:
    """Count and measure what a model found in a scene.

    Args:
        scene: As `read_scan` gave it. Its `transform` leads the boxes back to the file's frame.
        result: From `model.caption(scene)`, or the `candidates` of a result of `model.ground`.

    Raises:
        PvcapError: If the result is of a scene with another number of points.
    """
    if len(result.instance) != len(scene.xyz):
        raise PvcapError(f"{scene.name}: the result is of another scene, with other points")
    xyz = np.ascontiguousarray(scene.xyz, np.float32)
    building = survey_building(xyz, result.instance)
    num_objects = len(result.boxes)
    order, starts = sort_by_group(building.instance + 1, num_objects + 1)
    _, *points_of_object = np.split(order, starts[1:-1])
    supports = _find_support_ids(result, building.floors)
    colours: list[str | None] = [None] * num_objects
    mean_rgb = np.full((num_objects, 3), np.nan)
    if scene.rgb is not None:
        colours = object_colours(scene.rgb, building.instance, num_objects)
        mean_rgb = mean_colours(scene.rgb, building.instance, num_objects)

    objects = [
        InventoryItem(
            id=row + 1,
            name=result.names[row],
            score=float(result.scores[row]),
            caption=result.captions[row],
            storey=int(result.storeys[row]) + 1,
            box=fit_box(xyz[points_of_object[row]], result.boxes[row], scene.transform),
            colour=colours[row],
            rgb=None if np.isnan(mean_rgb[row, 0]) else tuple(map(round, mean_rgb[row].tolist())),
            on=supports.get(row),
        )
        for row in range(num_objects)
    ]
    return Inventory(objects, building.storeys, building.instance, building.shell, result)


def _find_support_ids(result: CaptionResult, floors: np.ndarray) -> dict[int, int | str | None]:
    """By row, the supports of the best `MAX_OBJECTS` objects of each storey."""
    support_of_row = {}
    for storey in np.unique(result.storeys):
        rows = np.flatnonzero(result.storeys == storey)[:MAX_OBJECTS].tolist()
        names = [result.names[row] for row in rows]
        supports = find_supports(names, result.boxes[rows], floors[storey])
        for row, support in zip(rows, supports, strict=True):
            support_of_row[row] = rows[support] + 1 if isinstance(support, int) else support
    return support_of_row
