"""What a scanner makes of furnished rooms.

Depth images are rendered along a path and fused, as in a real scanner. So hidden sides are
missing, thin parts are lost or thickened, and edges are rounded.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pvcap.geometry import mesh_normals
from pvcap.synth.dice import Dice
from pvcap.synth.materials import Material
from pvcap.synth.room import Item, Room
from pvcap.synth.scanner import fusion, lighting, meshing, path
from pvcap.synth.scanner.camera import World, render
from pvcap.synth.scanner.fields import noise
from pvcap.synth.shapes import Span

_MARGIN = 1.5  # metres that are scanned beyond the rooms, through doors
_FIELD_OF_VIEW = np.radians(74)  # across an image whose sides are as 4 to 3


class Device(NamedTuple):
    """A kind of scanner. Each scan draws its own value from each range."""

    share: float
    """Of all scans."""
    voxel: Span
    """As a multiple of the spacing that was asked for."""
    reach: Span
    """Metres."""
    looks_up: Span | None
    """The highest pitch of a hand-held one, in radians. None for one on a tripod."""
    shake: Span
    """Metres: the error in each frame's pose."""
    drift: Span
    """Metres: how far the whole scan is bent."""
    flaws: Span
    """How much of dark and shiny surfaces is lost, as a multiple of the usual."""
    ripples: Span
    """Metres: the usual error in a surface."""


DEVICES = {
    "depth camera": Device(
        share=0.8,
        voxel=(0.9, 1.15),
        reach=(3, 4.5),
        looks_up=(-0.45, 0.35),
        shake=(0.003, 0.016),
        drift=(0.008, 0.065),
        flaws=(0.6, 1.6),
        ripples=(0.003, 0.013),
    ),
    "phone": Device(
        share=0.12,
        voxel=(1.4, 2),
        reach=(4, 5),
        looks_up=(0.2, 0.8),
        shake=(0.004, 0.015),
        drift=(0.003, 0.02),
        flaws=(0.1, 0.8),
        ripples=(0.001, 0.005),
    ),
    "laser": Device(
        share=0.08,
        voxel=(0.7, 0.9),
        reach=(12, 15),
        looks_up=None,
        shake=(0, 0.001),
        drift=(0, 0.001),
        flaws=(0.1, 0.5),
        ripples=(0, 0.001),
    ),
}


class Mesh(NamedTuple):
    xyz: np.ndarray
    """(V, 3) float32, in metres."""
    rgb: np.ndarray
    """(V, 3) uint8."""
    faces: np.ndarray
    """(F, 3) int32."""
    item: np.ndarray
    """(V,) the item that each vertex is on, counted through all the rooms."""


def scan(rooms: Sequence[Room], spacing: float, dice: Dice) -> Mesh:
    """Scan them with a random device. Vertices are about `spacing` metres apart, where not flat."""
    device = DEVICES[dice.weighted({name: device.share for name, device in DEVICES.items()})]
    random, items = dice.numpy(), [item for room in rooms for item in room.items]
    voxel, flaws = spacing * dice.uniform(*device.voxel), dice.uniform(*device.flaws)
    xyz, on_face, faces = _fuse(rooms, items, device, voxel, dice)

    counts = [len(item.piece.materials) for item in items]
    firsts = np.cumsum([0, *counts])
    rows = np.concatenate([i.piece.face_material + k for i, k in zip(items, firsts, strict=False)])
    table = np.array([m for item in items for m in item.piece.materials], np.float32).T

    xyz = meshing.smoothed(xyz, faces, dice.uniform(0.2, 0.9))
    normal = mesh_normals(xyz, faces)
    bend = meshing.smoothed(normal, faces, 1) - normal
    is_flat = np.einsum("ij,ij->i", bend, bend) < dice.uniform(0.03, 0.09) ** 2
    coarse = max(voxel, min(spacing * dice.uniform(1.3, 2.1), 0.06))
    kept, faces = meshing.simplified(
        xyz, faces, random.permutation(np.flatnonzero(is_flat)), coarse
    )
    xyz, normal = xyz.take(kept, axis=0), normal.take(kept, axis=0)
    material_row = rows.take(on_face.take(kept))
    material = Material(*table.take(material_row, axis=1))

    ripples = noise(xyz, 0.17, random) + 0.6 * noise(xyz, 0.06, random)
    roughness = dice.uniform(*device.ripples) * np.exp(0.45 * noise(xyz, 0.8, random))
    xyz += normal * ((material.bumps + roughness) * ripples)[:, None]
    concavity = np.einsum("ij,ij->i", meshing.smoothed(xyz, faces, 1) - xyz, normal)
    rgb = lighting.colours(xyz, normal, concavity, material, rooms, random)
    rgb = meshing.smoothed(rgb, faces, dice.uniform(0, 0.7))
    rgb += 2 * random.standard_normal(rgb.shape, np.float32)

    holes = noise(xyz, 0.3, random) + 0.4 * noise(xyz, 0.09, random)
    lost = np.maximum(material.loss, 0.015) * np.where(material.loss > 0.8, 1, flaws)
    returned = 1 / (1 + np.exp(1.6 * holes)) > lost  # the left side is nearly uniform from 0 to 1
    if device.looks_up is not None:
        returned &= _covered(xyz, normal, dice)
    kept, faces = meshing.cleaned(faces, returned, max(3, round(0.02 / voxel**2)))
    return Mesh(
        xyz=_bent(xyz.take(kept, axis=0), dice.uniform(*device.drift), random),
        rgb=rgb.take(kept, axis=0).clip(0, 255).astype(np.uint8),
        faces=faces,
        item=np.arange(len(items)).repeat(counts).take(material_row.take(kept)),
    )


def _covered(xyz: np.ndarray, normal: np.ndarray, dice: Dice) -> np.ndarray:
    """(N,) false where someone in a hurry never pointed the camera: high, low or anywhere."""
    random, height = dice.numpy(), xyz[:, 2]
    patches = noise(xyz, 1.3, random) + 0.15 * noise(xyz, 0.2, random)
    covered = np.ones(len(xyz), bool)
    if dice.chance(0.3):
        covered &= height < dice.uniform(1.4, 2.2) + 0.25 * patches
    if dice.chance(0.45):  # legs and plinths go, and some of the floor with them
        is_low = height < dice.uniform(0.25, 0.5) + 0.05 * patches
        covered &= ~is_low | (patches < dice.uniform(-0.3, 1.2) + 0.8 * (normal[:, 2] > 0.8))
    if dice.chance(0.25):
        covered &= patches > -dice.uniform(1.2, 1.9)
    return covered


def _fuse(
    rooms: Sequence[Room], items: Sequence[Item], device: Device, voxel: float, dice: Dice
) -> tuple[np.ndarray, ...]:
    """As `fusion.extract`, in metres."""
    random, ends = dice.numpy(), np.array([room.bounds for room in rooms])
    margin = np.array([_MARGIN, _MARGIN, 0.1]) + 8 * voxel
    origin = ends[:, 0].min(axis=0) - margin - voxel * random.random(3)
    world = _world(items, origin, voxel)
    a, b, c = (world.vertices.take(corner, axis=0) for corner in world.faces.T)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12

    if device.looks_up is None:
        frames = np.concatenate([path.on_a_tripod(room, random) for room in rooms])
    else:
        looks_up = dice.uniform(*device.looks_up)
        frames = np.concatenate([path.hand_held(room, looks_up, random) for room in rooms])
    errors = random.normal(0, dice.uniform(*device.shake), frames.shape) * (1, 1, 0.7, 0.5, 0.4)
    true_eyes, true_turns = _cameras(frames, origin, voxel)
    eyes, turns = _cameras(frames + errors, origin, voxel)

    columns = 4 * round(max(3.2 / voxel, 64) / 4)
    sensor = fusion.Sensor(
        focal=columns / 2 / np.tan(_FIELD_OF_VIEW / 2),
        near=0.35 / voxel,
        far=dice.uniform(*device.reach) / voxel,
        truncation=dice.uniform(1.4, 2.3),
        carving=dice.uniform(0.1, 0.8),
    )
    volume = fusion.empty_volume((ends[:, 1].max(axis=0) + margin - origin) / voxel)
    for k in range(len(frames)):
        image = render(
            world, true_eyes[k], true_turns[k], sensor.focal, (columns * 3 // 4, columns)
        )
        fusion.integrate(volume, image, normals, (eyes[k], turns[k], true_turns[k]), sensor, k + 1)
    xyz, on_face, faces = fusion.extract(volume, 0.03, 1.4 * sensor.truncation)
    return (xyz * voxel + origin).astype(np.float32), on_face, faces


def _cameras(frames: np.ndarray, origin: np.ndarray, voxel: float) -> tuple[np.ndarray, np.ndarray]:
    eyes = (frames[:, :3] - origin) / voxel
    return eyes.astype(np.float32), path.rotations(*frames[:, 3:].T).astype(np.float32)


def _world(items: Sequence[Item], origin: np.ndarray, voxel: float) -> World:
    """In voxels from `origin`."""
    sizes = [(len(item.piece.vertices), len(item.piece.faces)) for item in items]
    starts = np.cumsum([(0, 0), *sizes], axis=0)
    vertices = np.concatenate([item.pose.apply(item.piece.vertices) for item in items])
    vertices = ((vertices - origin) / voxel).astype(np.float32)
    faces = [item.piece.faces + first for item, first in zip(items, starts[:, 0], strict=False)]
    low, high = (end.reduceat(vertices, starts[:-1, 0]) for end in (np.minimum, np.maximum))
    spheres = np.column_stack([(low + high) / 2, np.linalg.norm(high - low, axis=1) / 2])
    return World(vertices, np.concatenate(faces, dtype=np.int32), starts, spheres)


def _bent(xyz: np.ndarray, drift: float, random: np.random.Generator) -> np.ndarray:
    """Errors in the poses add up, so that floors are not level and walls not straight."""
    waves = [noise(xyz, 3.5, random) + 0.15 * noise(xyz, 1.0, random) for _ in range(3)]
    waves[2] += (xyz[:, :2] - xyz[:, :2].mean(axis=0)) @ random.normal(0, 0.3, 2).astype(np.float32)
    return xyz + drift * np.stack(waves, axis=1)
