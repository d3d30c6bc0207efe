"""Choose a few frames that show as much of a capture as they can."""

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import transform_points, voxel_downsample
from pvcap.io.rgbd.frames import Frame, Intrinsics, PosedFrames

# A view is a camera's position, and the point this far ahead of it. The distance between two views
# is that between those six numbers, so it grows with both the shift and the turn.
_LOOK_AHEAD_METRES = 1.5
_MIN_VIEW_DISTANCE_METRES = 0.08  # a shift of 6 cm, or a turn of 3°

# For `choose_frames`. A candidate is a frame whose depth image is read.
_CANDIDATES_PER_CHOICE = 3
_MIN_CANDIDATES = 60
_SAMPLES_ALONG_IMAGE = 64  # pixels, along its longer side
_CELL_METRES = 0.15
_BEST_DEPTH_METRES = 2.0  # from farther away, a cell counts for less
_REPEAT_DISCOUNT = 0.3  # a cell's worth is multiplied by this each time that it is seen


def view_vectors(poses: np.ndarray) -> np.ndarray:
    """Describe (F, 4, 4) `poses` by (F, 6) float32 views, whose distances are in metres."""
    eyes = poses[:, :3, 3] - poses[0, :3, 3]
    targets = eyes + _LOOK_AHEAD_METRES * poses[:, :3, 2]
    return np.hstack([eyes, targets]).astype(np.float32)


def distinct_views(poses: np.ndarray, max_count: int) -> np.ndarray:
    """Spread a choice of frames over a trajectory, by farthest point sampling of its poses.

    Args:
        poses: (F, 4, 4) camera-to-world matrices, in metres.
        max_count: The most frames to choose. Fewer are chosen if the rest repeat their views.

    Returns:
        The chosen rows, in rising order.
    """
    views = np.ascontiguousarray(view_vectors(poses).T)
    squared_distances = np.full(len(poses), np.inf, np.float32)
    rows: list[int] = []
    while len(rows) < max_count and squared_distances.max() > _MIN_VIEW_DISTANCE_METRES**2:
        row = int(squared_distances.argmax())
        rows.append(row)
        offsets = views - views[:, row, None]
        squared_distances = np.minimum(squared_distances, np.einsum("ij,ij->j", offsets, offsets))
    return np.sort(rows)


def choose_frames(frames: PosedFrames, count: int) -> PosedFrames:
    """Choose the frames that together show the most surface, from nearby.

    The choice is greedy, among a few times `count` frames with distinct views. So its cost does
    not grow with the capture's length.

    Args:
        frames: All of a capture's frames.
        count: The most frames to choose. A capture with more gives fewer if it repeats its views.

    Returns:
        The chosen frames, in the capture's order.
    """
    if count < 1:
        raise PvcapError(f"At least 1 frame must be chosen, not {count}.")
    if len(frames) <= count:
        return frames
    num_candidates = max(_CANDIDATES_PER_CHOICE * count, _MIN_CANDIDATES)
    candidates = frames.take(distinct_views(frames.poses, num_candidates))
    if len(candidates) <= count:
        return candidates

    origin = candidates[0].camera_to_world[:3, 3]
    points, depths = zip(*(_sample_world(frame, origin) for frame in candidates), strict=True)
    cell_rows, cell_of_point = voxel_downsample(np.concatenate(points), _CELL_METRES)
    frame_of_point = np.arange(len(candidates)).repeat([len(depth) for depth in depths])
    # A sighting is one frame's view of one cell.
    _, firsts = np.unique(frame_of_point * len(cell_rows) + cell_of_point, return_index=True)
    sighting_frames = frame_of_point[firsts]
    sighting_cells = cell_of_point[firsts]
    closeness = np.minimum(_BEST_DEPTH_METRES / np.concatenate(depths)[firsts], 1) ** 2

    cell_worth = np.ones(len(cell_rows))
    chosen: list[int] = []
    for _ in range(count):
        gains = np.zeros(len(candidates))
        gains += np.bincount(sighting_frames, closeness * cell_worth[sighting_cells], len(gains))
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        cell_worth[sighting_cells[sighting_frames == chosen[-1]]] *= _REPEAT_DISCOUNT
    return candidates.take(sorted(chosen))


def sample_surface(camera: Intrinsics, depth_image: np.ndarray) -> np.ndarray:
    """Unproject a coarse grid of a `depth_image`, to (N, 3) points in the frame of its `camera`."""
    stride = max(1, max(depth_image.shape) // _SAMPLES_ALONG_IMAGE)
    rows, columns = stride * np.array(np.nonzero(depth_image[::stride, ::stride]))
    return camera.unproject(np.column_stack([columns, rows]), depth_image[rows, columns])


def _sample_world(frame: Frame, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 3) points that a frame shows, measured from `origin`, and their depths."""
    in_camera = sample_surface(frame.depth_camera, frame.read_depth())
    pose = frame.camera_to_world.copy()
    pose[:3, 3] -= origin
    return transform_points(in_camera, pose), in_camera[:, 2]
