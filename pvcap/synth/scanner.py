"""What a hand-held scanner makes of a room: unseen sides, noise, drift and uneven light."""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.synth.room import Room
from pvcap.synth.surfaces import SHELL, patches, tessellate

_VIEWPOINTS = 9
_NOISE = 0.003  # metres
_DRIFT = 0.02  # metres, for each of two waves
_GRAZING = 0.15  # the least cosine at which a surface returns depth


class Mesh(NamedTuple):
    xyz: np.ndarray
    rgb: np.ndarray
    faces: np.ndarray
    patch: np.ndarray
    group: np.ndarray
    """Per vertex: an index into SHELL followed by the room's items."""


def scan(room: Room, spacing: float) -> Mesh:
    r = room.random
    corners, colours, groups = patches(room)
    xyz, patch, faces = tessellate(corners, spacing)
    normals = np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)

    seen = _visible(xyz, normals, patch, _viewpoints(room), *_obstacles(room))
    ragged_top = r.uniform(1.9, 2.3) + 0.1 * _waves(xyz, r, 2.0)
    seen &= (groups[patch] >= len(SHELL)) | (xyz[:, 2] < ragged_top)
    faces = faces[seen[faces[:, 0]] & seen[faces[:, 1]] & seen[faces[:, 2]]]
    used = np.bincount(faces.ravel(), minlength=len(xyz)) > 0
    faces = (used.cumsum(dtype=np.int32) - 1)[faces]
    xyz, patch = xyz[used], patch[used]

    facing = normals @ np.append(r.normal(0, 0.05, 2), 0.07)
    light = r.uniform(0.92, 1.02) + facing[patch] + 0.04 * _waves(xyz, r, 1.5)
    rgb = colours[patch] * light[:, None] + 5 * r.standard_normal(xyz.shape, np.float32)
    xyz[:, 2] += _DRIFT * _waves(xyz, r, 0.8) + r.uniform(-0.01, 0.05)
    xyz += _NOISE * r.standard_normal(xyz.shape, np.float32)
    return Mesh(xyz, rgb.clip(0, 255).astype(np.uint8), faces, patch, groups[patch])


def _waves(xyz: np.ndarray, r: np.random.Generator, per_metre: float) -> np.ndarray:
    """A smooth field over the floor plan, between -2 and 2."""
    x, y = xyz[:, 0].astype(np.float32), xyz[:, 1].astype(np.float32)
    first, second = (
        np.sin(a * x + b * y + phase)
        for a, b, phase in (r.normal(0, per_metre, (2, 3)) * [1, 1, 10]).tolist()
    )
    return first + second


def _viewpoints(room: Room) -> np.ndarray:
    """Round the middle of the room, at the heights of a held tablet."""
    angle = (np.arange(_VIEWPOINTS) + room.random.random(_VIEWPOINTS)) * 2 * np.pi / _VIEWPOINTS
    reach = room.random.uniform(0.1, 0.33, _VIEWPOINTS)
    x, y = (0.5 + reach * np.cos(angle)) * room.width, (0.5 + reach * np.sin(angle)) * room.depth
    return np.column_stack([x, y, room.random.uniform(1.1, 1.85, _VIEWPOINTS)])


def _obstacles(room: Room) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each item's pose (origin, cos, sin); and its extent, then its parts, as runs of blocks."""
    poses = [[*item.origin, np.cos(item.yaw), np.sin(item.yaw)] for item in room.items]
    blocks = []
    for item in room.items:
        blocks.append(item.extent)
        for part in item.parts:
            block = np.array(part[:3], float)
            if part.taper is not None:  # a block that fits inside the drum
                middle = block[:2].mean(axis=1, keepdims=True)
                block[:2] = middle + (block[:2] - middle) * 0.7 * min(part.taper, 1 / part.taper)
            blocks.append(block)
    starts = np.cumsum([0] + [1 + len(item.parts) for item in room.items])
    return np.array(poses).reshape(-1, 5), np.array(blocks).reshape(-1, 3, 2), starts


Vector = tuple[float, float, float]


@numba.njit(cache=True)
def _visible(
    xyz: np.ndarray,
    normals: np.ndarray,
    patch: np.ndarray,
    eyes: np.ndarray,
    poses: np.ndarray,
    blocks: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    seen = np.zeros(len(xyz), np.bool_)
    eye = 0  # the eye that saw one vertex most likely sees the next
    for i in range(len(xyz)):
        nx, ny, nz = normals[patch[i], 0], normals[patch[i], 1], normals[patch[i], 2]
        x, y, z = xyz[i, 0] + 0.005 * nx, xyz[i, 1] + 0.005 * ny, xyz[i, 2] + 0.005 * nz
        for _ in range(len(eyes)):
            dx, dy, dz = eyes[eye, 0] - x, eyes[eye, 1] - y, eyes[eye, 2] - z
            facing = nx * dx + ny * dy + nz * dz > _GRAZING * np.sqrt(dx * dx + dy * dy + dz * dz)
            if facing and not _blocked((x, y, z), (dx, dy, dz), poses, blocks, starts):
                seen[i] = True
                break
            eye = (eye + 1) % len(eyes)
    return seen


@numba.njit(cache=True)
def _blocked(
    start: Vector, ray: Vector, poses: np.ndarray, blocks: np.ndarray, starts: np.ndarray
) -> bool:
    for k in range(len(poses)):
        x, y, z = start[0] - poses[k, 0], start[1] - poses[k, 1], start[2] - poses[k, 2]
        cos, sin = poses[k, 3], poses[k, 4]
        origin = cos * x + sin * y, cos * y - sin * x, z
        dx, dy = cos * ray[0] + sin * ray[1], cos * ray[1] - sin * ray[0]
        inverse = 1 / (dx + 1e-12), 1 / (dy + 1e-12), 1 / (ray[2] + 1e-12)
        for b in range(starts[k], starts[k + 1]):
            enter, leave = 0.0, 1.0
            for axis in range(3):
                t0 = (blocks[b, axis, 0] - origin[axis]) * inverse[axis]
                t1 = (blocks[b, axis, 1] - origin[axis]) * inverse[axis]
                enter, leave = max(enter, min(t0, t1)), min(leave, max(t0, t1))
            if b == starts[k] and enter >= leave:
                break  # it misses the whole item
            if b > starts[k] and enter < leave:
                return True
    return False
