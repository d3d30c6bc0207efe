"""Posed RGB-D frames of simulated rooms, from a hand-held camera.

An item is anything placed in a room, walls included. Frames show the items' true surfaces.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from pvcap.geometry import transform_points
from pvcap.geometry.rendering import WorldMesh, render_depth
from pvcap.io.rgbd import Frame, Intrinsics, PosedFrames
from pvcap.synth.materials import Material
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.scanner import trajectory
from pvcap.synth.scanner.lighting import shade_vertices
from pvcap.synth.scanner.pipeline import GLASS_DROPOUT, gather_materials
from pvcap.synth.scanner.reconstruction import face_normals, merge_items

_MAX_PITCH_RADIANS = 0.2
_ROLL_STD_RADIANS = np.radians(3)
_DEPTH_RANGE_METRES = (0.35, 4.5)
_MIN_INCIDENCE_COSINE = 0.15  # a surface at a more grazing angle returns no depth


class RGBDCamera(NamedTuple):
    """A simulated pair of cameras, whose images' sides are as 4 to 3.

    Attributes:
        depth_width: The depth image's width, in pixels.
        colour_width: The colour image's width, in pixels.
        depth_degrees: The depth camera's field of view, from left to right.
        colour_degrees: The colour camera's.
        baseline: The metres by which the colour camera is to the right of the depth camera.
        depth_noise: The standard deviation of a depth at 1 m, in metres. It grows with the square
            of the depth.
    """

    depth_width: int = 256
    colour_width: int = 384
    depth_degrees: float = 68.0
    colour_degrees: float = 70.0
    baseline: float = 0.0
    depth_noise: float = 0.001


class _SeenSurface(NamedTuple):
    """The P pixels of an image that show something."""

    is_hit: np.ndarray
    """(height, width) bool."""
    in_camera: np.ndarray
    """(P, 3) positions in the camera's frame."""
    normal: np.ndarray
    """(P, 3) unit normals in the world's frame, facing the camera."""
    incidence: np.ndarray
    """(P,) the cosine of the angle between the normal and the ray."""
    material: Material
    """Each field is (P,)."""


@dataclass(frozen=True, eq=False)
class _Renderer:
    rooms: Sequence[SimulatedRoom]
    world: WorldMesh
    normal_of_face: np.ndarray
    material_table: np.ndarray
    material_of_face: np.ndarray
    seed: int

    def depth(self, pose: np.ndarray, camera: Intrinsics, noise: float, number: int) -> np.ndarray:
        """Render uint16 millimetres. Each frame's `number` gives it noise of its own."""
        seen = self._look(pose, camera)
        depth = seen.in_camera[:, 2]
        near, far = _DEPTH_RANGE_METRES
        returns = (depth > near) & (depth < far) & (seen.incidence > _MIN_INCIDENCE_COSINE)
        returns &= seen.material.dropout <= GLASS_DROPOUT
        errors = np.random.default_rng((self.seed, number)).standard_normal(len(depth))
        image = np.zeros(seen.is_hit.shape, np.uint16)
        image[seen.is_hit] = np.where(
            returns, np.rint(1000 * (depth + noise * depth**2 * errors)), 0
        )
        return image

    def colour(self, pose: np.ndarray, camera: Intrinsics) -> np.ndarray:
        """Render uint8 sRGB. The one seed gives every frame the same lamps and patterns."""
        seen = self._look(pose, camera)
        image = np.zeros((*seen.is_hit.shape, 3), np.uint8)
        if seen.is_hit.any():
            xyz = transform_points(seen.in_camera, pose)
            concavity = np.zeros(len(xyz), np.float32)
            np_rng = np.random.default_rng(self.seed)
            rgb = shade_vertices(xyz, seen.normal, concavity, seen.material, self.rooms, np_rng)
            image[seen.is_hit] = rgb
        return image

    def _look(self, pose: np.ndarray, camera: Intrinsics) -> _SeenSurface:
        eye = pose[:3, 3].astype(np.float32)
        rotation = np.ascontiguousarray(pose[:3, :3].T, np.float32)
        shape = (camera.height, camera.width)
        inverse_depth, face_ids = render_depth(self.world, eye, rotation, camera.fx, shape)
        is_hit = face_ids >= 0
        faces = face_ids[is_hit]
        pixels = np.argwhere(is_hit)[:, ::-1].astype(np.float32)
        in_camera = camera.unproject(pixels, 1 / inverse_depth[is_hit])
        normal = self.normal_of_face.take(faces, axis=0)
        along_ray = np.einsum("ij,ij->i", normal @ rotation.T, in_camera)
        distance = np.sqrt(np.einsum("ij,ij->i", in_camera, in_camera))
        material = Material(*self.material_table.take(self.material_of_face.take(faces), axis=1))
        normal *= -np.sign(along_ray)[:, None]
        return _SeenSurface(is_hit, in_camera, normal, abs(along_ray) / distance, material)


def true_surfaces(rooms: Sequence[SimulatedRoom]) -> WorldMesh:
    """Join the meshes of all the items of the `rooms`, in metres."""
    return merge_items([item for room in rooms for item in room.items], np.zeros(3), 1.0)


def render_frames(
    rooms: Sequence[SimulatedRoom],
    count: int,
    np_rng: np.random.Generator,
    camera: RGBDCamera = RGBDCamera(),  # noqa: B008
) -> PosedFrames:
    """Walk through rooms with a camera. An image is rendered each time that it is read.

    Args:
        rooms: The furnished rooms of one scan.
        count: The number of frames, which the rooms share by their areas.
        np_rng: The source of random choices.
        camera: The cameras.

    Returns:
        The frames, with exact poses in the rooms' coordinates.
    """
    world = true_surfaces(rooms)
    items = [item for room in rooms for item in room.items]
    material_table, material_of_face, _ = gather_materials(items)
    seed = int(np_rng.integers(2**32))
    renderer = _Renderer(rooms, world, face_normals(world), material_table, material_of_face, seed)
    depth_camera = _centred_camera(camera.depth_width, camera.depth_degrees)
    colour_camera = _centred_camera(camera.colour_width, camera.colour_degrees)
    depth_to_colour = np.eye(4)
    depth_to_colour[0, 3] = -camera.baseline
    frames = [
        Frame(
            str(number),
            pose,
            depth_camera,
            colour_camera,
            partial(renderer.depth, pose, depth_camera, camera.depth_noise, number),
            partial(renderer.colour, pose @ np.linalg.inv(depth_to_colour), colour_camera),
            depth_to_colour=depth_to_colour,
        )
        for number, pose in enumerate(_walk(rooms, count, np_rng))
    ]
    return PosedFrames(Path("simulated"), tuple(frames))


def _centred_camera(width: int, degrees: float) -> Intrinsics:
    height = width * 3 // 4
    focal = float(width / 2 / np.tan(np.radians(degrees) / 2))
    return Intrinsics(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)


def _walk(rooms: Sequence[SimulatedRoom], count: int, np_rng: np.random.Generator) -> np.ndarray:
    """Return (count, 4, 4) camera-to-world poses."""
    area_so_far = np.cumsum([0, *(room.area for room in rooms)])
    counts = np.diff(np.rint(count * area_so_far / area_so_far[-1]).astype(int))
    walks = [
        trajectory.hand_held_poses(room, _MAX_PITCH_RADIANS, np_rng, num_frames)
        for room, num_frames in zip(rooms, counts, strict=True)
        if num_frames
    ]
    steps = np.concatenate(walks)
    level = trajectory.camera_rotations(yaw=steps[:, 3], pitch=steps[:, 4]).transpose(0, 2, 1)
    roll = Rotation.from_rotvec(np.outer(np_rng.normal(0, _ROLL_STD_RADIANS, count), [0, 0, 1]))
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = level @ roll.as_matrix()
    poses[:, :3, 3] = steps[:, :3]
    return poses
