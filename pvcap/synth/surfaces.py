"""A room's surfaces as flat patches, and those patches as a triangle mesh."""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.synth.furniture import COLOURS, Part
from pvcap.synth.room import Item, Room

WALL_HEIGHT = 2.5
SHELL = ("floor", "wall", "wall", "wall", "wall")
"""The groups that come before the room's items."""

_FLOORS = ((150, 116, 80), (112, 84, 60), (140, 138, 132), (186, 176, 158), (92, 96, 108))
_WALLS = ((214, 208, 196), (196, 198, 200), (206, 194, 168), (178, 192, 186), (184, 190, 206))


def _prism(outline: np.ndarray, lids: list[list[int]]) -> np.ndarray:
    """(patches, 4, 3): the outward faces of a solid from z = 0 to 1, over `outline`."""
    low, high = (np.column_stack([outline, np.full(len(outline), z)]) for z in (0, 1))
    sides = np.stack([low, np.roll(low, -1, axis=0), np.roll(high, -1, axis=0), high], axis=1)
    return np.concatenate([sides, high[lids], low[lids][:, ::-1]])


_BLOCK = _prism(np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]), [[0, 1, 2, 3]])
_ANGLES = (np.arange(8) + 0.5) * np.pi / 4
_DRUM = _prism(
    np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) / np.cos(_ANGLES[0]),
    [[0, 1, 2, 3], [7, 0, 3, 4], [4, 5, 6, 7]],
)


class Patches(NamedTuple):
    corners: np.ndarray
    """(P, 4, 3), anticlockwise as seen from the open side."""
    rgb: np.ndarray
    """(P, 3) float."""
    group: np.ndarray
    """(P,): an index into SHELL followed by the room's items."""


def patches(room: Room) -> Patches:
    r = room.random
    inside = (_BLOCK * [0.5, 0.5, 1] + [0.5, 0.5, 0]) * [room.width, room.depth, WALL_HEIGHT]
    corners = [inside[[5, 0, 1, 2, 3], ::-1]]
    rgb = [np.array([r.choice(_FLOORS), *[r.choice(_WALLS)] * 4]) + r.normal(0, 6, 3)]
    group = [np.arange(len(SHELL))]
    for index, item in enumerate(room.items, len(SHELL)):
        own = COLOURS[item.colour] * np.array(r.uniform(0.93, 1.07)) + r.normal(0, 4, 3)
        for part in item.parts:
            corners.append(_faces(item, part))
            rgb.append(np.tile(own if part.rgb is None else part.rgb, (len(corners[-1]), 1)))
            group.append(np.full(len(corners[-1]), index))
    return Patches(*map(np.concatenate, (corners, rgb, group)))


def _faces(item: Item, part: Part) -> np.ndarray:
    (x0, x1), (y0, y1), (z0, z1) = part[:3]
    unit = _BLOCK if part.taper is None else _DRUM.copy()
    if part.taper is not None:
        unit[..., :2] *= (1 + (part.taper - 1) * unit[..., 2:]) / max(part.taper, 1)
    scale, centre = [(x1 - x0) / 2, (y1 - y0) / 2, z1 - z0], [(x0 + x1) / 2, (y0 + y1) / 2, z0]
    return item.to_room(unit * scale + centre)


def tessellate(corners: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Vertices about `spacing` apart, the patch of each, and triangles."""
    edges = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
    steps = np.maximum(edges[:, :2], edges[:, 2:]) / spacing
    steps = steps.round().clip(1).astype(np.int64)
    vertices = (steps + 1).prod(axis=1)
    xyz, faces = (
        np.empty((vertices.sum(), 3)),
        np.empty((2 * steps.prod(axis=1).sum(), 3), np.int32),
    )
    _fill_grids(corners, steps, xyz, faces)
    return xyz, np.arange(len(corners)).repeat(vertices), faces


@numba.njit(cache=True)
def _fill_grids(corners: np.ndarray, steps: np.ndarray, xyz: np.ndarray, faces: np.ndarray) -> None:
    vertex = face = 0
    for p in range(len(corners)):
        across, up = steps[p, 0], steps[p, 1]
        for j in range(up + 1):
            for i in range(across + 1):
                u, v = i / across, j / up
                for axis in range(3):
                    near = (1 - u) * corners[p, 0, axis] + u * corners[p, 1, axis]
                    far = (1 - u) * corners[p, 3, axis] + u * corners[p, 2, axis]
                    xyz[vertex, axis] = (1 - v) * near + v * far
                if i < across and j < up:
                    above = vertex + across + 1
                    faces[face, 0], faces[face, 1], faces[face, 2] = vertex, vertex + 1, above + 1
                    face += 1
                    faces[face, 0], faces[face, 1], faces[face, 2] = vertex, above + 1, above
                    face += 1
                vertex += 1
