"""Fuse posed frames into a coloured point cloud, one frame at a time."""

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import transform_points
from pvcap.io.limits import MAX_FUSED_BLOCKS, check_point_count
from pvcap.io.rgbd import tsdf
from pvcap.io.rgbd.frames import Frame, Intrinsics, PosedFrames
from pvcap.io.rgbd.tsdf_points import extract_points
from pvcap.io.scans.surface import ScanSurface
from pvcap.runtime import jit
from pvcap.runtime.progress import track

_MIN_DEPTH_METRES = 0.1
# Depth samples are at most a voxel apart on a surface that faces the camera from this far.
_DENSE_SAMPLING_METRES = 5.0
_MAX_SAMPLE_SPACING_VOXELS = 1.0  # nearer samples are thinned, if that leaves them this dense
_BAND_SAMPLE_STEP = 5  # blocks off the surface are found from one sample in so many
# A flying pixel lies between a near surface and a far one. Its depth differs from those of both its
# neighbours by this many times its width, or by this fraction, whichever is more.
_MAX_DEPTH_SLOPE = 8.0
_MIN_DEPTH_JUMP_FRACTION = 0.03
_MAX_BEND_FRACTION = 0.025  # of the depth. Three pixels that bend less are smoothed.


def fuse_frames(
    frames: PosedFrames, *, voxel_size: float = 0.02, max_depth: float = 5.0
) -> ScanSurface:
    """Fuse frames in a truncated signed distance field, and take points from its surface.

    Memory grows with the area that is seen, and not with the number of frames.

    Args:
        frames: The frames. Every one is used.
        voxel_size: The distance between points, in metres. It is doubled, with a note, if the
            surface would not fit in memory.
        max_depth: Depths beyond this many metres are ignored, as too noisy.

    Returns:
        A record of (N, 3) arrays in the coordinates of the poses: float64 `xyz`, float32 `normal`,
            and uint8 `rgb`, which is None if the frames have no colour.

    Raises:
        PvcapError: If an image cannot be read, or if there is no surface, or too much.
    """
    if not 0.002 <= voxel_size <= 0.5:
        raise PvcapError(f"The voxel size must be 0.002 to 0.5 metres, not {voxel_size}.")
    origin = np.median(frames.poses[:, :3, 3], axis=0)
    notes = list(frames.notes)
    points = _fuse_points(frames, origin, voxel_size, max_depth)
    if points is None:
        voxel_size *= 2
        notes.append(f"It is so large that its points are {100 * voxel_size:g} cm apart.")
        points = _fuse_points(frames, origin, voxel_size, max_depth)
    if points is None:
        raise PvcapError(
            f"{frames.path}: shows too much surface to fuse, even at {100 * voxel_size:g} cm. "
            "Split the capture."
        )
    if not len(points):
        raise PvcapError(
            f"{frames.path}: its depth images show no surface from {_MIN_DEPTH_METRES:g} to "
            f"{max_depth:g} m away. Are they in millimetres?"
        )
    check_point_count(frames.path, len(points))
    xyz = points[:, :3].astype(np.float64) * voxel_size + origin
    rgb = points[:, 6:].round().astype(np.uint8) if frames.has_colour else None
    return ScanSurface(xyz, rgb, normal=points[:, 3:6].copy(), notes=notes)


def _fuse_points(
    frames: PosedFrames, origin: np.ndarray, voxel_size: float, max_depth: float
) -> np.ndarray | None:
    """Return the rows of `extract_points`, in voxels from `origin`, or None if the volume fills."""
    world_to_voxels = np.diag([*[1 / voxel_size] * 3, 1])
    world_to_voxels[:3, 3] = -origin / voxel_size
    volume = tsdf.Volume.empty(MAX_FUSED_BLOCKS)
    for number, frame in enumerate(track(frames, "Fusing frames", len(frames)), 1):
        _add_frame(volume, frame.transformed(world_to_voxels), number, voxel_size, max_depth)
        if volume.num_rows[0] == MAX_FUSED_BLOCKS:
            return None
    return extract_points(volume)


def _add_frame(
    volume: tsdf.Volume, frame: Frame, number: int, voxel_size: float, max_depth: float
) -> None:
    """Add a frame whose pose and depth are in voxels."""
    camera = frame.depth_camera
    focal = min(camera.fx, camera.fy)
    max_jump = max(_MAX_DEPTH_SLOPE / focal, _MIN_DEPTH_JUMP_FRACTION)
    depth = _filter_depth(
        frame.read_depth(), _MIN_DEPTH_METRES / voxel_size, max_depth / voxel_size, max_jump
    )
    pixel_to_camera = np.linalg.inv(_projection_matrix(camera))
    pixel_to_world = frame.camera_to_world @ pixel_to_camera
    stride = max(1, int(focal * voxel_size / _DENSE_SAMPLING_METRES))
    samples = tsdf.sample_depth(depth, stride, focal, _MAX_SAMPLE_SPACING_VOXELS)
    voxels = np.rint(transform_points(samples, pixel_to_world)).astype(np.int32)
    block_of_voxel, surface_blocks = tsdf.find_blocks(volume, voxels, number)

    colour = np.ascontiguousarray(frame.read_colour()).view()
    colour.flags.writeable = False  # as Pillow's arrays are, so that one compiled kernel serves all
    camera_to_colour = _projection_matrix(frame.colour_camera) @ frame.depth_to_colour
    projected = transform_points(samples, camera_to_colour @ pixel_to_camera)
    tsdf.add_colours(volume, voxels, block_of_voxel, projected, colour)

    # The field is also needed just before and behind the surface.
    sparse = samples[::_BAND_SAMPLE_STEP]
    step = sparse * (tsdf.TRUNCATION / 2 / sparse[:, 2:])
    band = transform_points(np.concatenate([sparse - step, sparse + step]), pixel_to_world)
    _, band_blocks = tsdf.find_blocks(volume, np.rint(band).astype(np.int32), number)
    block_rows = np.concatenate([surface_blocks, band_blocks])
    tsdf.integrate(volume, block_rows, depth, np.linalg.inv(pixel_to_world))


def _projection_matrix(camera: Intrinsics) -> np.ndarray:
    """(4, 4) from the camera's frame to (column × depth, row × depth, depth)."""
    matrix = np.eye(4)
    matrix[:3, :3] = camera.matrix
    return matrix


@jit.kernel(error_model="numpy")
def _filter_depth(depth: np.ndarray, near: float, far: float, max_jump: float) -> np.ndarray:
    """Zero the depths out of range and the flying pixels, and smooth the others.

    A pixel is averaged with its neighbours in opposite pairs, so that a slope is not shifted.
    `max_jump` is a fraction of the depth.
    """
    height, width = depth.shape
    filtered = np.zeros_like(depth)
    zero, one, two = np.float32(0), np.float32(1), np.float32(2)
    for row in range(1, height - 1):
        above = depth[row - 1, 1:]
        below = depth[row + 1, 1:]
        left = depth[row]
        middle = depth[row, 1:]
        right = depth[row, 2:]
        target = filtered[row, 1:]
        for k in range(width - 2):
            z = middle[k]
            limit = np.float32(max_jump) * z
            is_kept = (z > np.float32(near)) & (z < np.float32(far))
            total = z
            count = one
            for first, second in ((left[k], right[k]), (above[k], below[k])):
                is_kept &= min(abs(first - z), abs(second - z)) < limit
                is_flat = abs(first + second - two * z) < np.float32(_MAX_BEND_FRACTION) * z
                total += first + second if is_flat else zero
                count += two if is_flat else zero
            target[k] = total / count if is_kept else zero
    return filtered
