"""From a scan's sorted points to its `Room`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pvcap.geometry import bounds, floor_heights, group_order
from pvcap.geometry.shell import CEILING, FLOOR, WALL, guess_shell
from pvcap.labels import LabelSet
from pvcap.room import plan as plans
from pvcap.room.patches import Surface, fill_holes
from pvcap.room.plan import CELL, LAYER, LOOSE, OBJECT, SOLID, widen
from pvcap.room.poses import POSE, TOP_CELLS, find_poses
from pvcap.room.walls import COLUMN, faces, find_walls, skyline, unroll

MAX_SIDE = 100
"""Metres. A scan that is longer gets no outline, so nothing plausible is put in it."""

_RIM = 0.5  # metres of empty plan round the scan


class Room(NamedTuple):
    """Arrays of plain numbers. Those of length 2 are for the bare room, then the furnished one."""

    box: np.ndarray
    """(6,) float32: what the plan covers. Its heights mean nothing."""
    ground: np.ndarray
    """A grid of floor heights across `box`, float32."""
    blocked: np.ndarray
    """(2, X, Y) uint32: each cell's layers that walls or loose points take. All, if outside."""
    walls: np.ndarray
    """(W, 6) float32: the fields of `LINE`."""
    faces: np.ndarray
    """(2, columns, ROWS) float32: with the patches, then without."""
    poses: np.ndarray
    """(K, 13) float32: the fields of `POSE`."""
    tops: np.ndarray
    """(K, TOP_CELLS, TOP_CELLS) uint8."""
    patch: np.ndarray
    """(M, 3) float32: points for the holes in the bare room."""
    donors: np.ndarray
    """(M,) int32: the point of the bare room that each takes all else from."""


def measure_room(
    arrays: Mapping[str, np.ndarray],
    starts: np.ndarray,
    labels: LabelSet,
    bound: np.ndarray,
    floor: np.ndarray,
    patched: bool = True,
) -> Room:
    """The points are the bare room's, then loose ones from `starts[1]`, then each object's.

    `floor` is a coarse grid of floor heights across `bound`, the box of all points.
    """
    xyz, role = arrays["xyz"], _roles(arrays["xyz"], arrays["semantic"], starts, labels)
    box = bound.copy()
    if box[3:5].max() > MAX_SIDE:  # perhaps only for a few stray points
        box = bounds(np.quantile(xyz, [0.001, 0.999], axis=0))
    box[3:5] = box[3:5] * (box[3:5].max() <= MAX_SIDE) + 2 * _RIM
    origin = plans.origin_of(box)
    plan = np.zeros((OBJECT + 1, *np.ceil(box[3:5] / CELL).astype(int)), np.uint32)
    height = plans.rasterise(xyz, role, origin, plan, floor, bound)
    area = plans.scanned_area(plan)
    walls, nearest, distance = find_walls(plan, origin, area)
    inside = plans.outline(plan, area, distance < 0.75 * CELL)

    rows = np.flatnonzero(role[: starts[2]] == WALL)
    wall, along, off = unroll(xyz.take(rows, axis=0), walls, nearest, origin)
    order, firsts = group_order(wall + 1, len(walls) + 1)
    rows, uvw = rows.take(order), np.stack([along, height.take(rows), off]).take(order, axis=1)
    runs = map(slice, firsts[1:-1], firsts[2:])
    surfaces = [Surface(rows[run], uvw[:, run].copy()) for run in runs]
    whole = seen = faces(walls, [surface.uvw for surface in surfaces])
    rows = np.flatnonzero(role[: starts[2]] == FLOOR)
    ground = xyz.take(rows, axis=0)

    patch, donors = [np.empty((0, 3), np.float32)], [np.empty(0, np.int32)]
    if patched and starts[1]:
        corner = np.append(origin, 0).astype(np.float32)
        surface = Surface(rows, np.ascontiguousarray((ground - corner).T))
        new = fill_holes(surface, arrays, (0, 0, 1), widen(inside, 3), (CELL, CELL))
        patch, donors, filled = [new.uvw.T + corner], [new.rows], []
        ground = np.concatenate([ground, *patch])
        for line, surface in zip(walls, surfaces, strict=True):
            wanted = np.arange(plans.LAYERS) * LAYER < skyline(line, plan, origin)[:, None]
            x, y, dx, dy, _, _ = line.item()
            new = fill_holes(surface, arrays, (-dy, dx, 0), wanted, (COLUMN, LAYER))
            along, up, off = new.uvw
            x, y = x + along * dx - off * dy, y + along * dy + off * dx
            patch.append(np.stack([x, y, up + floor_heights(floor, bound, x, y)], axis=1))
            donors.append(new.rows)
            filled.append(np.hstack([surface.uvw, new.uvw]))
        whole = faces(walls, filled)
    heights = plans.ground_heights(ground, box, floor.mean())

    poses = np.zeros(len(starts) - 3, POSE)
    tops = np.zeros((len(poses), TOP_CELLS, TOP_CELLS), np.uint8)
    find_poses(xyz, starts[2:], walls, whole, inside, plan, origin, heights, box, poses, tops)
    shell = np.where(inside, plan[WALL] | plan[CEILING], np.uint32(SOLID))
    return Room(
        box,
        heights,
        np.stack([shell, shell | plan[LOOSE] & np.uint32(SOLID - 1)]),
        _plain(walls),
        np.stack([whole, seen]),
        _plain(poses),
        tops,
        np.concatenate(patch, dtype=np.float32),
        np.concatenate(donors, dtype=np.int32),
    )


def _roles(
    xyz: np.ndarray, semantic: np.ndarray, starts: np.ndarray, labels: LabelSet
) -> np.ndarray:
    _, bare, loose = starts[:3]
    role_of_label = np.full(len(labels.labels), WALL, np.uint8)
    role_of_label[list(labels.floor)], role_of_label[list(labels.ceiling)] = FLOOR, CEILING
    role = np.full(len(xyz), OBJECT, np.uint8)
    role[:bare], role[bare:loose] = role_of_label.take(semantic[:bare]), LOOSE
    if not labels.floor or not bare:  # the labels do not say
        guess = guess_shell(xyz, role != OBJECT)
        role[:bare] = np.where(guess[:bare] == LOOSE, WALL, guess[:bare])
        role[bare:loose] = LOOSE if bare else guess[:loose]
    return role


def _plain(records: np.ndarray) -> np.ndarray:
    return records.view(np.float32).reshape(len(records), records.itemsize // 4)
