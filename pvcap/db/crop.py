"""A scene as a store holds it: the bare room first, then loose points, then each object."""

from typing import NamedTuple

import numpy as np

from pvcap.db.tables import ObjectTable, SceneTable, strings
from pvcap.geometry import bounds, floor_grid, floor_heights, group_order
from pvcap.labels import LabelSet
from pvcap.room import Room, measure_room
from pvcap.scene import Scene

EXTRA = "extra_"
"""Begins the array name of each of a scene's extras."""

_STRAY = 2.0  # metres beyond nearly all the points


class Cropped(NamedTuple):
    arrays: dict[str, np.ndarray]
    scenes: SceneTable
    objects: ObjectTable

    def room(self, labels: LabelSet, patched: bool = True) -> Room:
        scenes, arrays = self.scenes, self.arrays
        assert scenes.room is not None and scenes.floor is not None
        starts = np.concatenate(
            [[0], scenes.background_points, self.objects.first_point, scenes.points]
        )
        return measure_room(arrays, starts, labels, scenes.room[0], scenes.floor[0], patched)


def crop(scene: Scene) -> Cropped:
    """Sort a scan's points into its instances, and measure each against the floor."""
    objects, labels = scene.objects, scene.label_set
    group = objects.rows_of(scene.instance) + 2
    group -= (group == 1) & np.isin(scene.semantic, labels.background, kind="sort")
    order, starts = group_order(group, len(objects) + 2)

    named = scene.arrays | {EXTRA + name: array for name, array in scene.extras.items()}
    arrays = {name: array.take(order, axis=0) for name, array in named.items()}
    arrays["vertex"] = order

    room = _without_strays(scene.xyz) if len(scene.xyz) else np.zeros(6, np.float32)
    floor = floor_grid(scene.xyz, np.isin(scene.semantic, labels.floor, kind="sort"), room)
    x, y, z, _, _, height = np.ascontiguousarray(objects.boxes.T)
    lift = z - height / 2 - floor_heights(floor, room, x, y)  # in float32 under any NumPy
    return Cropped(
        arrays,
        SceneTable(
            name=strings([scene.name]),
            split=strings([scene.split]),
            labelled=np.array([scene.labelled]),
            aligned=np.array([scene.aligned]),
            transform=scene.transform[None],
            part=np.array([0]),
            first_point=starts[:1],
            points=starts[-1:],
            background_points=starts[1:2],
            objects=np.array([len(objects)]),
            room=room[None],
            floor=floor[None],
        ),
        ObjectTable(
            id=objects.ids,
            box=objects.boxes,
            category=objects.classes,
            name=strings(objects.names),
            source_scan=strings(scan for scan, _ in objects.source),
            source_id=np.array([id_ for _, id_ in objects.source], np.int32),
            first_point=starts[2:-1],
            points=np.diff(starts[2:]),
            lift=np.array(lift, np.float32),
        ),
    )


def _without_strays(xyz: np.ndarray) -> np.ndarray:
    """The box of the points, but for the few that lie far outside the rest."""
    box, sample = bounds(xyz), np.sort(xyz[:: 1 + len(xyz) // 2000], axis=0)
    low, high = sample[len(sample) // 200], sample[-1 - len(sample) // 200]
    reach = (high - low) / 2 + np.maximum((high - low) / 4, _STRAY)
    if len(sample) < 200 or (abs(box[:3] - (low + high) / 2) + box[3:] / 2 <= reach).all():
        return box
    return bounds(xyz[(abs(xyz - (low + high) / 2) <= reach).all(axis=1)])


def uncrop(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Copies of a stored scene's arrays: a scan's go back to its file's order."""
    if "vertex" not in arrays:
        return {name: array.copy() for name, array in arrays.items()}
    stored_at = np.empty(len(arrays["vertex"]), np.intp)
    stored_at[arrays["vertex"]] = np.arange(len(stored_at))
    return {name: arrays[name].take(stored_at, axis=0) for name in arrays if name != "vertex"}
