"""A scan as a store holds it: the background first, then loose points, then each object's.

The background is the walls, floor and ceiling. Loose points are the others that are in no object.
In this order, copying an object or the bare room is copying one slice.
"""

from dataclasses import dataclass

import numpy as np

from pvcap.db.tables import ObjectTable, SceneTable, text_column
from pvcap.geometry import bounding_box, floor_grid, floor_heights, sort_by_group
from pvcap.labels import LabelSet
from pvcap.room import Room, measure_room
from pvcap.scene import Scene

EXTRA_PREFIX = "extra_"
"""Begins the array name of each of a scene's extras, which are its further per-point arrays."""
VERTEX_ARRAY = "vertex"
"""The name of the array that has each point's index in the scan's file."""

# Points are sorted by a group number: the background, the loose points, then one for each object.
_LOOSE_GROUP = 1  # the background is group 0
_FIRST_OBJECT_GROUP = 2

# For finding stray points.
_MAX_SAMPLE_POINTS = 2000
_TAIL_DIVISOR = 200  # one point in so many, at each end of an axis, may be a stray
_MIN_STRAY_METRES = 2.0  # beyond nearly all the points


@dataclass(frozen=True, eq=False)
class PackedScene:
    """One scan, ready to be stored.

    Attributes:
        arrays: Its per-point arrays, sorted, by their stored names.
        scenes: Its one row of the scene table.
        objects: Its rows of the object table.
    """

    arrays: dict[str, np.ndarray]
    scenes: SceneTable
    objects: ObjectTable

    def measure_room(self, label_set: LabelSet, patched: bool = True) -> Room:
        """Measure the scan's outline, walls and supports.

        Args:
            label_set: The scan's label set.
            patched: Whether to make points for the holes that its objects leave in the background.
        """
        scenes = self.scenes
        assert scenes.room is not None and scenes.floor is not None
        group_starts = np.concatenate(
            [[0], scenes.background_points, self.objects.first_point, scenes.points]
        )
        return measure_room(
            self.arrays, group_starts, label_set, scenes.room[0], scenes.floor[0], patched
        )


def pack_scene(scene: Scene) -> PackedScene:
    """Sort the points of `scene` by object, and measure each object's height above the floor."""
    objects = scene.objects
    label_set = scene.label_set
    # A point of no object has row -1, and so starts in the loose group.
    group = objects.rows_of(scene.instance) + _FIRST_OBJECT_GROUP
    has_background_label = np.isin(scene.semantic, label_set.background, kind="sort")
    group -= (group == _LOOSE_GROUP) & has_background_label  # which moves them to group 0
    order, group_starts = sort_by_group(group, len(objects) + _FIRST_OBJECT_GROUP)

    unsorted = scene.arrays | {EXTRA_PREFIX + name: extra for name, extra in scene.extras.items()}
    arrays = {name: array.take(order, axis=0) for name, array in unsorted.items()}
    arrays[VERTEX_ARRAY] = order

    room_box = _bounds_without_strays(scene.xyz) if len(scene.xyz) else np.zeros(6, np.float32)
    is_floor = np.isin(scene.semantic, label_set.floor, kind="sort")
    floor = floor_grid(scene.xyz, is_floor, room_box)
    x, y, z, _, _, height = np.ascontiguousarray(objects.boxes.T)
    lift = z - height / 2 - floor_heights(floor, room_box, x, y)  # in float32 under any NumPy

    scene_row = SceneTable(
        name=text_column([scene.name]),
        split=text_column([scene.split]),
        labelled=np.array([scene.labelled]),
        aligned=np.array([scene.aligned]),
        transform=scene.transform[None],
        part=np.array([0]),
        first_point=group_starts[:1],
        points=group_starts[-1:],
        background_points=group_starts[_LOOSE_GROUP : _LOOSE_GROUP + 1],
        objects=np.array([len(objects)]),
        room=room_box[None],
        floor=floor[None],
    )
    object_rows = ObjectTable(
        id=objects.ids,
        box=objects.boxes,
        category=objects.classes,
        name=text_column(objects.names),
        source_scan=text_column(scan_name for scan_name, _ in objects.source),
        source_id=np.array([object_id for _, object_id in objects.source], np.int32),
        first_point=group_starts[_FIRST_OBJECT_GROUP:-1],
        points=np.diff(group_starts[_FIRST_OBJECT_GROUP:]),
        lift=np.array(lift, np.float32),
    )
    return PackedScene(arrays, scene_row, object_rows)


def _bounds_without_strays(xyz: np.ndarray) -> np.ndarray:
    """(6,): the box of the points, but for the few that lie far outside the rest."""
    box = bounding_box(xyz)
    sample = np.sort(xyz[:: 1 + len(xyz) // _MAX_SAMPLE_POINTS], axis=0)
    if len(sample) < _TAIL_DIVISOR:
        return box
    num_in_tail = len(sample) // _TAIL_DIVISOR
    low = sample[num_in_tail]
    high = sample[-1 - num_in_tail]
    centre = (low + high) / 2
    max_distance = (high - low) / 2 + np.maximum((high - low) / 4, _MIN_STRAY_METRES)
    if (abs(box[:3] - centre) + box[3:] / 2 <= max_distance).all():
        return box
    return bounding_box(xyz[(abs(xyz - centre) <= max_distance).all(axis=1)])


def unpack_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Copy a stored scene's `arrays`. With `vertex` among them, in the file's order."""
    if VERTEX_ARRAY not in arrays:
        return {name: array.copy() for name, array in arrays.items()}
    vertex = arrays[VERTEX_ARRAY]
    stored_row = np.empty(len(vertex), np.intp)
    stored_row[vertex] = np.arange(len(vertex))
    return {
        name: array.take(stored_row, axis=0)
        for name, array in arrays.items()
        if name != VERTEX_ARRAY
    }
