"""Rendering depth images along a scanner's trajectory, and fusing them into a mesh.

A camera's pose is its x, y and z in metres, and its yaw and pitch in radians. An eye is a camera's
position. Images are rendered from the true poses and fused at noisy ones.
"""

from collections.abc import Sequence

import numpy as np

from pvcap.geometry.rendering import WorldMesh, render_depth
from pvcap.synth.asset import PlacedAsset
from pvcap.synth.rng import ScalarRNG
from pvcap.synth.room import SimulatedRoom
from pvcap.synth.scanner import fusion, trajectory
from pvcap.synth.scanner.devices import ScannerProfile
from pvcap.synth.scanner.surface_nets import extract_mesh
from pvcap.synth.scanner.volume import empty_volume

_MARGIN_METRES = (1.5, 1.5, 0.1)  # scanned beyond the rooms in x, y and z, as through doors
_PADDING_VOXELS = 8  # added to that margin on every side
_FIELD_OF_VIEW_RADIANS = np.radians(74)  # across an image whose sides are as 4 to 3
_MIN_IMAGE_WIDTH_PIXELS = 64
_MIN_DEPTH_METRES = 0.35  # the sensor measures nothing nearer
_POSE_NOISE_SCALES = (1, 1, 0.7, 0.5, 0.4)  # factors on `pose_noise` for x, y, z, yaw and pitch
_MIN_FUSED_WEIGHT = 0.03  # a voxel whose measurements weigh less in all gives no surface


def reconstruct(
    rooms: Sequence[SimulatedRoom],
    items: Sequence[PlacedAsset],
    scanner: ScannerProfile,
    voxel_size: float,
    rng: ScalarRNG,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Reconstruct the surfaces of rooms from simulated depth images with noisy poses.

    Args:
        rooms: The furnished rooms of one scan.
        items: The items of all the rooms.
        scanner: The kind of scanner.
        voxel_size: The side of a voxel, in metres.
        rng: The source of random choices.

    Returns:
        (V, 3) float32 vertices in metres, the (V,) face that each vertex lies on, counted through
        all the items, and (T, 3) triangles.
    """
    np_rng = rng.spawn_numpy()
    room_bounds = np.array([room.bounds for room in rooms])
    margin = np.array(_MARGIN_METRES) + _PADDING_VOXELS * voxel_size
    origin = room_bounds[:, 0].min(axis=0) - margin - voxel_size * np_rng.random(3)
    far_corner = room_bounds[:, 1].max(axis=0) + margin
    world = merge_items(items, origin, voxel_size)
    normal_of_face = face_normals(world)

    if scanner.max_pitch is None:
        room_poses = [trajectory.tripod_poses(room, np_rng) for room in rooms]
    else:
        max_pitch = rng.uniform(*scanner.max_pitch)
        room_poses = [trajectory.hand_held_poses(room, max_pitch, np_rng) for room in rooms]
    poses = np.concatenate(room_poses)
    errors = np_rng.normal(0, rng.uniform(*scanner.pose_noise), poses.shape) * _POSE_NOISE_SCALES
    true_eyes, true_rotations = _extrinsics(poses, origin, voxel_size)
    noisy_eyes, noisy_rotations = _extrinsics(poses + errors, origin, voxel_size)

    # Finer voxels need more pixels.
    image_width = 4 * round(max(3.2 / voxel_size, _MIN_IMAGE_WIDTH_PIXELS) / 4)
    image_shape = (image_width * 3 // 4, image_width)
    sensor = fusion.DepthSensor(
        focal=image_width / 2 / np.tan(_FIELD_OF_VIEW_RADIANS / 2),
        near=_MIN_DEPTH_METRES / voxel_size,
        far=rng.uniform(*scanner.max_depth) / voxel_size,
        truncation=rng.uniform(1.4, 2.3),
        carving_weight=rng.uniform(0.1, 0.8),
    )
    volume = empty_volume((far_corner - origin) / voxel_size)
    for k in range(len(poses)):
        image = render_depth(world, true_eyes[k], true_rotations[k], sensor.focal, image_shape)
        camera = (noisy_eyes[k], noisy_rotations[k], true_rotations[k])
        frame_number = k + 1
        fusion.integrate(volume, image, normal_of_face, camera, sensor, frame_number)
    # Neighbouring voxels whose distances differ by more than this get no surface between them.
    max_jump = 1.4 * sensor.truncation
    xyz, source_face, faces = extract_mesh(volume, _MIN_FUSED_WEIGHT, max_jump)
    return (xyz * voxel_size + origin).astype(np.float32), source_face, faces


def _extrinsics(
    poses: np.ndarray, origin: np.ndarray, voxel_size: float
) -> tuple[np.ndarray, np.ndarray]:
    """Convert (N, 5) poses to (N, 3) positions in voxels from `origin`, and (N, 3, 3) rotations."""
    eyes = (poses[:, :3] - origin) / voxel_size
    rotations = trajectory.camera_rotations(yaw=poses[:, 3], pitch=poses[:, 4])
    return eyes.astype(np.float32), rotations.astype(np.float32)


def merge_items(items: Sequence[PlacedAsset], origin: np.ndarray, voxel_size: float) -> WorldMesh:
    """Join the meshes of the `items` into one, in units of `voxel_size` from `origin`."""
    sizes = [(len(item.asset.vertices), len(item.asset.faces)) for item in items]
    offsets = np.cumsum([(0, 0), *sizes], axis=0)
    first_vertices = offsets[:-1, 0]
    vertices = np.concatenate([item.pose.transform(item.asset.vertices) for item in items])
    vertices = ((vertices - origin) / voxel_size).astype(np.float32)
    faces = [item.asset.faces + first for item, first in zip(items, first_vertices, strict=True)]
    low = np.minimum.reduceat(vertices, first_vertices)
    high = np.maximum.reduceat(vertices, first_vertices)
    spheres = np.column_stack([(low + high) / 2, np.linalg.norm(high - low, axis=1) / 2])
    return WorldMesh(vertices, np.concatenate(faces, dtype=np.int32), offsets, spheres)


def face_normals(world: WorldMesh) -> np.ndarray:
    """Return the (F, 3) unit normals of the faces of `world`."""
    a, b, c = (world.vertices.take(corner, axis=0) for corner in world.faces.T)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    return normals
