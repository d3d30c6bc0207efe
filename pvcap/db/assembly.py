"""Putting a frame's points and objects together from its layout and its database.

A frame is a training scene: one scan's room, with objects pasted in. If its layout is furnished,
the scan keeps all its points and objects, and otherwise only its walls, floor and ceiling. A patch
is new points that fill the holes in those. A part is the stored per-point arrays of one scan.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pvcap.db.placements import NO_BACKGROUND, FrameLayout, unused_id
from pvcap.db.tables import ObjectTable
from pvcap.graph.pasting import still_true
from pvcap.runtime import jit
from pvcap.scene import Caption

if TYPE_CHECKING:
    from pvcap.db.store import Store

_NO_NORMALS = np.empty((0, 3), np.float32)
_NO_ROWS = np.empty(0, np.int64)


class AssembledFrame(NamedTuple):
    """A frame's arrays and objects.

    Attributes:
        arrays: Its per-point arrays by their stored names: the scan's points, then each pasted
            object's.
        objects: Its rows of a frame store's object table: the scan's own, then the pasted.
        num_background_points: How many of its first points are walls, floor and ceiling.
        scan_captions: The captions of the kept objects, as they were before any were pasted.
        num_kept_objects: How many of its objects are the scan's own.
    """

    arrays: dict[str, np.ndarray]
    objects: ObjectTable
    num_background_points: int
    scan_captions: list[Caption]
    num_kept_objects: int

    def true_captions(self) -> tuple[Caption, ...]:
        """Return those of the scan's captions that the pasted objects have not made false."""
        objects = self.objects
        names = objects.name.tolist()
        return still_true(self.scan_captions, objects.id, names, objects.box, self.num_kept_objects)


def assemble_frame(
    db: "Store", layout: FrameLayout, name: str, array_names: Iterable[str], first_id: int = 0
) -> AssembledFrame:
    """Copy a frame's background and objects out of a database, and move the objects into place.

    Args:
        db: The database.
        layout: The frame's placements.
        name: The frame's name, for its captions.
        array_names: The per-point arrays to assemble, which include `xyz`. `instance` is added.
        first_id: The id of the first pasted object. In a furnished scan, they are numbered from
            past every id of that scan instead.
    """
    read_array = db.cache.array
    source = db.object_table  # the objects as they lie in their own scans
    scan = layout.background  # a row of the database's scene table

    # Each array is a list of pieces: the scan's points, any patch, and then each object's points.
    pieces_by_array: dict[str, list[np.ndarray]] = {array_name: [] for array_name in array_names}
    num_background_points = 0
    if scan != NO_BACKGROUND:
        scan_part = int(db.scene_table.part[scan])
        num_background_points = int(db.scene_table.background_points[scan])
        scan_points = slice(None if layout.furnished else num_background_points)
        for array_name, pieces in pieces_by_array.items():
            pieces.append(read_array(scan_part, array_name)[scan_points])
        if layout.patched:
            # Each point of the patch copies all but its position from a scan point, its donor.
            room = db.room(scan)
            num_background_points += len(room.donors)
            for array_name, pieces in pieces_by_array.items():
                patch = room.patch if array_name == "xyz" else pieces[0].take(room.donors, axis=0)
                pieces.append(patch)
    num_scan_points = sum(map(len, pieces_by_array["xyz"]))

    kept_rows = _NO_ROWS
    captions: list[Caption] = []
    if layout.furnished:
        kept_rows = np.arange(db.first_object[scan], db.first_object[scan + 1])
        captions = [caption._replace(scene=name) for caption in db.objects(scan).caption_table]
        first_id = unused_id(source.id[kept_rows], captions)

    parts = db.part_of_object[layout.rows].tolist()
    starts = source.first_point[layout.rows].tolist()
    sizes = source.points[layout.rows].tolist()
    slices = [slice(start, start + size) for start, size in zip(starts, sizes, strict=True)]
    arrays = {}
    for array_name, pieces in pieces_by_array.items():
        pieces += [
            read_array(part, array_name)[points] for part, points in zip(parts, slices, strict=True)
        ]
        if pieces:
            arrays[array_name] = np.concatenate(pieces)
        else:  # an empty frame: take the dtype and the row shape from a training scan
            arrays[array_name] = read_array(db.training_part, array_name)[:0].copy()

    # Pasted object k has the frame's points `offsets[k]:offsets[k + 1]`.
    offsets = np.array(list(accumulate(sizes, initial=num_scan_points)))
    instance = np.empty(offsets[-1], np.int32)
    instance[:num_scan_points] = read_array(scan_part, "instance") if layout.furnished else -1
    arrays["instance"] = instance
    boxes = source.box[layout.rows]
    boxes[:, :3] += layout.shifts
    xyz = arrays["xyz"]
    is_turned = layout.yaws is not None
    if is_turned:
        normal = arrays.get("normal", _NO_NORMALS)
        _transform_objects(xyz, normal, offsets, layout.yaws, layout.scales, layout.shifts, boxes)
    apply_shifts = not is_turned  # turned objects are shifted already
    _number_and_shift_objects(xyz, instance, offsets, first_id, layout.shifts, apply_shifts)

    ids = np.arange(first_id, first_id + len(sizes), dtype=np.int32)
    objects = _make_object_table(source, layout, kept_rows, ids, boxes, offsets[:-1])
    return AssembledFrame(arrays, objects, num_background_points, captions, len(kept_rows))


def _make_object_table(
    source: ObjectTable,
    layout: FrameLayout,
    kept_rows: np.ndarray,
    pasted_ids: np.ndarray,
    pasted_boxes: np.ndarray,
    pasted_first_points: np.ndarray,
) -> ObjectTable:
    """The rows of the scan's kept objects, which do not move, and then those of the pasted ones."""
    num_kept = len(kept_rows)

    def prepend_kept(source_column: np.ndarray, pasted: np.ndarray) -> np.ndarray:
        return np.concatenate([source_column[kept_rows], pasted]) if num_kept else pasted

    def prepend_constant(value: float, pasted: np.ndarray | None) -> np.ndarray | None:
        if pasted is None or not num_kept:
            return pasted
        return np.insert(pasted, [0] * num_kept, value, axis=0)

    rows = np.concatenate([kept_rows, layout.rows])
    return ObjectTable(
        id=prepend_kept(source.id, pasted_ids),
        box=prepend_kept(source.box, pasted_boxes),
        category=source.category[rows],
        name=source.name[rows],
        source_scan=source.source_scan[rows],
        source_id=source.source_id[rows],
        first_point=prepend_kept(source.first_point, pasted_first_points),
        points=source.points[rows],
        source_row=rows,
        shift=prepend_constant(0, layout.shifts),
        yaw=prepend_constant(0, layout.yaws),
        scale=prepend_constant(1, layout.scales),
    )


@jit.kernel
def _number_and_shift_objects(
    xyz: np.ndarray,
    instance: np.ndarray,
    offsets: np.ndarray,
    first_id: int,
    shifts: np.ndarray,
    apply_shifts: bool,
) -> None:
    """Give object k, the points `offsets[k]:offsets[k + 1]`, its id, and perhaps shift it."""
    for k in range(len(shifts)):
        instance[offsets[k] : offsets[k + 1]].fill(first_id + k)
        if not apply_shifts:
            continue
        dx, dy, dz = shifts[k, 0], shifts[k, 1], shifts[k, 2]
        points = xyz[offsets[k] : offsets[k + 1]]
        for i in range(len(points)):
            points[i, 0] += dx
            points[i, 1] += dy
            points[i, 2] += dz


@jit.kernel(fastmath={"nnan", "ninf", "nsz"})
def _transform_objects(
    xyz: np.ndarray,
    normal: np.ndarray,
    offsets: np.ndarray,
    yaws: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Turn, scale and shift each object's points in place, and measure its box afresh."""
    for k in range(len(yaws)):
        cos = np.float32(np.cos(np.float64(yaws[k])))
        sin = np.float32(np.sin(np.float64(yaws[k])))
        scale = scales[k]
        dx, dy, dz = shifts[k, 0], shifts[k, 1], shifts[k, 2]
        points = xyz[offsets[k] : offsets[k + 1]].ravel()
        normals = normal[offsets[k] : offsets[k + 1]].ravel()
        min_x = min_y = min_z = np.float32(1e30)
        max_x = max_y = max_z = np.float32(-1e30)
        for i in range(len(points) // 3):
            old_x, old_y = points[3 * i], points[3 * i + 1]
            x = scale * (cos * old_x - sin * old_y) + dx
            y = scale * (sin * old_x + cos * old_y) + dy
            z = scale * points[3 * i + 2] + dz
            points[3 * i] = x
            points[3 * i + 1] = y
            points[3 * i + 2] = z
            min_x, min_y, min_z = min(min_x, x), min(min_y, y), min(min_z, z)
            max_x, max_y, max_z = max(max_x, x), max(max_y, y), max(max_z, z)
        for i in range(len(normals) // 3):
            old_x, old_y = normals[3 * i], normals[3 * i + 1]
            normals[3 * i] = cos * old_x - sin * old_y
            normals[3 * i + 1] = sin * old_x + cos * old_y
        boxes[k, 0] = (min_x + max_x) / 2
        boxes[k, 1] = (min_y + max_y) / 2
        boxes[k, 2] = (min_z + max_z) / 2
        boxes[k, 3] = max_x - min_x
        boxes[k, 4] = max_y - min_y
        boxes[k, 5] = max_z - min_z
