"""Frames as placements: a background scan, and where each pasted object goes."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pvcap.db.tables import ObjectTable, SceneTable, strings
from pvcap.runtime import jit
from pvcap.scene import Caption
from pvcap.text.pasting import still_true

if TYPE_CHECKING:
    from pvcap.db.store import Store

NO_BACKGROUND = -1


class Layout(NamedTuple):
    """All that is needed to put one frame together from its database."""

    background: int
    """The row of the scan whose room it has. With `NO_BACKGROUND` it is objects alone."""
    rows: np.ndarray
    """(K,) int64: the pasted objects' rows in the object table."""
    shifts: np.ndarray
    """(K, 3) float32: what is added to each one's points, last of all."""
    yaws: np.ndarray | None = None
    """(K,) float32: the radians by which each is turned about the z axis, if any is."""
    scales: np.ndarray | None = None
    """(K,) float32, if there are `yaws`."""
    patched: bool = False
    """Whether the holes in the bare room are patched."""
    furnished: bool = False
    """Whether the scan keeps all its points, and so its own objects."""
    rejected: tuple[int, ...] = ()
    """The class of each object that was wanted and found no place. Stores keep only totals."""


class Frame(NamedTuple):
    arrays: dict[str, np.ndarray]
    objects: ObjectTable
    background_points: int
    captions: list[Caption]
    """Of the scan's own objects, as they were before any were pasted."""
    kept: int
    """How many of its objects are those."""

    def true_captions(self) -> tuple[Caption, ...]:
        objects = self.objects
        return still_true(self.captions, objects.id, objects.name.tolist(), objects.box, self.kept)


def frame_name(index: int) -> str:
    return f"frame{index:06d}"


def assemble(
    db: "Store", layout: Layout, name: str, arrays: Iterable[str], first_id: int = 0
) -> Frame:
    """The named per-point `arrays`, which include xyz: the background, then each pasted object.

    The pasted objects are numbered from `first_id`, or from past every id of a furnished scan.
    """
    scenes, source, scan = db.scene_table, db.object_table, layout.background
    pieces: dict[str, list[np.ndarray]] = {key: [] for key in arrays}
    own, captions, bare = np.empty(0, np.int64), list[Caption](), 0
    if scan != NO_BACKGROUND:
        bare, part = int(scenes.background_points[scan]), int(scenes.part[scan])
        for key, run in pieces.items():
            run.append(db.array(part, key)[: None if layout.furnished else bare])
        if layout.patched:
            room = db.room(scan)
            bare += len(room.donors)
            for key, run in pieces.items():
                run.append(room.patch if key == "xyz" else run[0].take(room.donors, axis=0))
    start = sum(map(len, pieces["xyz"]))
    if layout.furnished:
        own = np.arange(db.first_object[scan], db.first_object[scan + 1])
        captions = [row._replace(scene=name) for row in db.objects(scan).caption_table]
        first_id = unused_id(source.id[own], captions)

    parts, sizes = db.part_of_object[layout.rows].tolist(), source.points[layout.rows].tolist()
    runs = [
        slice(a, a + n)
        for a, n in zip(source.first_point[layout.rows].tolist(), sizes, strict=True)
    ]
    joined = {}
    for key, run in pieces.items():
        run += [db.array(part, key)[points] for part, points in zip(parts, runs, strict=True)]
        joined[key] = np.concatenate(run) if run else db.array(db.training_part, key)[:0].copy()

    stops, turned = np.array(list(accumulate(sizes, initial=start))), layout.yaws is not None
    instance = joined["instance"] = np.empty(stops[-1], np.int32)
    instance[:start] = db.array(part, "instance") if layout.furnished else -1
    box = source.box[layout.rows]
    box[:, :3] += layout.shifts
    if turned:
        normal = joined.get("normal", _NO_NORMALS)
        _turn(joined["xyz"], normal, stops, layout.yaws, layout.scales, layout.shifts, box)
    _number(joined["xyz"], instance, stops, first_id, layout.shifts, not turned)

    def after(kept: np.ndarray, pasted: np.ndarray) -> np.ndarray:
        return np.concatenate([kept[own], pasted]) if len(own) else pasted

    def padded(column: np.ndarray | None, value: float) -> np.ndarray | None:
        return (
            column
            if column is None or not len(own)
            else np.insert(column, [0] * len(own), value, 0)
        )

    rows = np.concatenate([own, layout.rows])
    objects = ObjectTable(
        id=after(source.id, np.arange(first_id, first_id + len(sizes), dtype=np.int32)),
        box=after(source.box, box),
        category=source.category[rows],
        name=source.name[rows],
        source_scan=source.source_scan[rows],
        source_id=source.source_id[rows],
        first_point=after(source.first_point, stops[:-1]),
        points=source.points[rows],
        source_row=rows,
        shift=padded(layout.shifts, 0),
        yaw=padded(layout.yaws, 0),
        scale=padded(layout.scales, 1),
    )
    return Frame(joined, objects, bare, captions, len(own))


def unused_id(ids: np.ndarray, captions: Sequence[Caption]) -> int:
    """Past every id that a sentence names too, so that a pasted object inherits none."""
    return max([int(ids.max(initial=-1)), *(caption.object_id for caption in captions)]) + 1


_NO_NORMALS = np.empty((0, 3), np.float32)


@jit.kernel
def _number(
    xyz: np.ndarray,
    instance: np.ndarray,
    stops: np.ndarray,
    first_id: int,
    shifts: np.ndarray,
    shift: bool,
) -> None:
    for k in range(len(shifts)):
        instance[stops[k] : stops[k + 1]].fill(first_id + k)
        dx, dy, dz = shifts[k, 0], shifts[k, 1], shifts[k, 2]
        points = xyz[stops[k] : stops[k + 1]]
        for i in range(len(points) if shift else 0):
            points[i, 0] += dx
            points[i, 1] += dy
            points[i, 2] += dz


@jit.kernel(fastmath={"nnan", "ninf", "nsz"})
def _turn(
    xyz: np.ndarray,
    normal: np.ndarray,
    stops: np.ndarray,
    yaws: np.ndarray,
    scales: np.ndarray,
    shifts: np.ndarray,
    boxes: np.ndarray,
) -> None:
    """Turn, scale and shift each run of points, and measure its box afresh."""
    for k in range(len(yaws)):
        cos, sin = np.float32(np.cos(np.float64(yaws[k]))), np.float32(np.sin(np.float64(yaws[k])))
        scale, dx, dy, dz = scales[k], shifts[k, 0], shifts[k, 1], shifts[k, 2]
        points, normals = (
            xyz[stops[k] : stops[k + 1]].ravel(),
            normal[stops[k] : stops[k + 1]].ravel(),
        )
        x0 = y0 = z0 = np.float32(1e30)
        x1 = y1 = z1 = np.float32(-1e30)
        for i in range(len(points) // 3):
            u, v = points[3 * i], points[3 * i + 1]
            x, y = scale * (cos * u - sin * v) + dx, scale * (sin * u + cos * v) + dy
            z = scale * points[3 * i + 2] + dz
            points[3 * i], points[3 * i + 1], points[3 * i + 2] = x, y, z
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
        for i in range(len(normals) // 3):
            u, v = normals[3 * i], normals[3 * i + 1]
            normals[3 * i], normals[3 * i + 1] = cos * u - sin * v, sin * u + cos * v
        boxes[k, 0], boxes[k, 1], boxes[k, 2] = (x0 + x1) / 2, (y0 + y1) / 2, (z0 + z1) / 2
        boxes[k, 3], boxes[k, 4], boxes[k, 5] = x1 - x0, y1 - y0, z1 - z0


def part_tables(
    db: "Store", layouts: Sequence[Layout], frames: Sequence[Frame], names: Sequence[str], part: int
) -> tuple[SceneTable, ObjectTable]:
    """The tables for one part of a frame store, which holds `frames` one after another."""
    count = len(frames)
    background = np.array([layout.background for layout in layouts])
    points = np.array([len(frame.arrays["xyz"]) for frame in frames])
    first_point = points.cumsum() - points
    scenes = SceneTable(
        name=strings(names),
        split=strings(["train"] * count),
        labelled=np.ones(count, bool),
        aligned=db.scene_table.aligned[background],
        transform=np.tile(np.eye(4), (count, 1, 1)),
        part=np.full(count, part),
        first_point=first_point,
        points=points,
        background_points=np.array([frame.background_points for frame in frames]),
        objects=np.array([len(frame.objects.id) for frame in frames]),
        background=background,
        patched=np.ones(count, bool) if layouts[0].patched else None,
        kept=db.scene_table.objects[background] if layouts[0].furnished else None,
    )
    objects = ObjectTable.concatenate([frame.objects for frame in frames])
    objects.first_point[:] += first_point.repeat(scenes.objects)
    return scenes, objects
