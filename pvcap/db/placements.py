"""Frames as placements: a background scan, and where each pasted object goes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numba
import numpy as np

from pvcap.db.tables import ObjectTable, SceneTable, strings

if TYPE_CHECKING:
    from pvcap.db.store import Store


class Layout(NamedTuple):
    """All that is needed to put one frame together from its database."""

    background: int
    """The row of the scan whose walls and floor it keeps."""
    rows: np.ndarray
    """(K,) int64: rows of the object table."""
    shifts: np.ndarray
    """(K, 3) float32: what is added to each object's points."""


def frame_name(index: int) -> str:
    return f"frame{index:06d}"


def assemble_points(db: "Store", layout: Layout) -> dict[str, np.ndarray]:
    """The frame's per-point arrays: the background, then each object, numbered from 0."""
    scenes, objects = db.scene_table, db.object_table
    room, rows = layout.background, layout.rows
    parts = [int(scenes.part[room]), *db.part_of_object[rows].tolist()]
    firsts = [int(scenes.first_point[room]), *objects.first_point[rows].tolist()]
    sizes = [int(scenes.background_points[room]), *objects.points[rows].tolist()]
    runs = [slice(first, first + size) for first, size in zip(firsts, sizes, strict=True)]
    arrays = {
        name: np.concatenate([db.array(p, name)[run] for p, run in zip(parts, runs, strict=True)])
        for name in db.pasteable_arrays
    }
    stops = np.array(list(accumulate(sizes)))
    arrays["instance"] = _shift_objects(arrays["xyz"], stops, layout.shifts)
    return arrays


@numba.njit(cache=True)
def _shift_objects(xyz: np.ndarray, stops: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    instance = np.full(len(xyz), -1, np.int32)
    for k in range(len(shifts)):
        dx, dy, dz = shifts[k, 0], shifts[k, 1], shifts[k, 2]
        points = xyz[stops[k] : stops[k + 1]]
        instance[stops[k] : stops[k + 1]] = k
        for i in range(len(points)):
            points[i, 0] += dx
            points[i, 1] += dy
            points[i, 2] += dz
    return instance


def placed_objects(db: "Store", layout: Layout, first_point: int = 0) -> ObjectTable:
    """The frame's rows of the object table, if its points start at `first_point` of a part."""
    source, rows = db.object_table, layout.rows
    box, points = source.box[rows], source.points[rows]
    box[:, :3] += layout.shifts
    first_point += db.scene_table.background_points[layout.background]
    return ObjectTable(
        id=np.arange(len(rows), dtype=np.int32),
        box=box,
        category=source.category[rows],
        name=source.name[rows],
        source_scan=source.source_scan[rows],
        source_id=source.source_id[rows],
        first_point=first_point + points.cumsum() - points,
        points=points,
        source_row=rows,
        shift=layout.shifts,
    )


def part_tables(
    db: "Store", layouts: Sequence[Layout], first_frame: int, part: int
) -> tuple[SceneTable, ObjectTable]:
    """The tables for one part of a frame store, which holds `layouts` one after another."""
    count = len(layouts)
    background = np.array([layout.background for layout in layouts])
    background_points = db.scene_table.background_points[background]
    points = background_points + [db.object_table.points[rows].sum() for _, rows, _ in layouts]
    first_point = points.cumsum() - points
    scenes = SceneTable(
        name=strings(map(frame_name, range(first_frame, first_frame + count))),
        split=strings(["train"] * count),
        labelled=np.ones(count, bool),
        aligned=db.scene_table.aligned[background],
        transform=np.tile(np.eye(4), (count, 1, 1)),
        part=np.full(count, part),
        first_point=first_point,
        points=points,
        background_points=background_points,
        objects=np.array([len(layout.rows) for layout in layouts]),
        background=background,
    )
    objects = [placed_objects(db, *frame) for frame in zip(layouts, first_point, strict=True)]
    return scenes, ObjectTable.concatenate(objects)
