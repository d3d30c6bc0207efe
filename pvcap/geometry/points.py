"""Transforming, bounding, grouping and downsampling point clouds."""

import numpy as np

from pvcap.geometry.boxes import box_from_min_max
from pvcap.runtime import jit

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_MIN_SLOTS_PER_POINT = 1.5  # in the hash table
_FIRST_VOXEL_SIZE_METRES = 0.01  # in the first pass of `downsample_to`
_MIN_VOXEL_GROWTH = 1.1  # from one pass of `downsample_to` to the next


def transform_points(xyz: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply an affine transform to points, computing in the matrix's precision.

    Args:
        xyz: (N, 3) points.
        matrix: (4, 4) transform. Its last row is not read.

    Returns:
        (N, 3) float32 points.
    """
    moved = np.empty((len(xyz), 3), np.float32)
    _transform_flat(xyz.reshape(moved.size), tuple(matrix[:3].flat), moved.reshape(-1))
    return moved


@jit.kernel(allocates=False)
def _transform_flat(source: np.ndarray, matrix: tuple[float, ...], target: np.ndarray) -> None:
    """Flat arrays, unsigned indices and a matrix held in registers let the loop be vectorised."""
    one = np.uint64(1)
    two = np.uint64(2)
    m00, m01, m02, m03, m10, m11, m12, m13, m20, m21, m22, m23 = matrix
    for row in range(np.uint64(len(source) // 3)):
        i = np.uint64(3) * row
        x, y, z = source[i], source[i + one], source[i + two]
        target[i] = m00 * x + m01 * y + m02 * z + m03
        target[i + one] = m10 * x + m11 * y + m12 * z + m13
        target[i + two] = m20 * x + m21 * y + m22 * z + m23


def bounding_box(xyz: np.ndarray) -> np.ndarray:
    """Compute the axis-aligned bounding box of a point cloud.

    Args:
        xyz: (N, 3) points, at least one.

    Returns:
        (6,) float32 centre and size.
    """
    columns = np.ascontiguousarray(xyz.T, np.float32)  # NumPy reduces long rows far faster
    return box_from_min_max(columns.min(axis=1), columns.max(axis=1))


@jit.kernel
def group_boxes(xyz: np.ndarray, group_ids: np.ndarray, num_groups: int) -> np.ndarray:
    """Compute the axis-aligned bounding box of each group of points.

    Args:
        xyz: (N, 3) points.
        group_ids: (N,) each point's group, below `num_groups`, or -1 for none.
        num_groups: The number of groups, K.

    Returns:
        (K, 6) float32 centres and sizes. A group with no points gets zeros.
    """
    low = np.full((num_groups, 3), np.inf, np.float32)
    high = np.full((num_groups, 3), -np.inf, np.float32)
    for i in range(len(xyz)):
        group = group_ids[i]
        if group >= 0:
            for axis in range(3):
                low[group, axis] = min(low[group, axis], xyz[i, axis])
                high[group, axis] = max(high[group, axis], xyz[i, axis])
    boxes = np.zeros((num_groups, 6), np.float32)
    for group in range(num_groups):
        if low[group, 0] <= high[group, 0]:
            for axis in range(3):
                boxes[group, axis] = (low[group, axis] + high[group, axis]) / 2
                boxes[group, 3 + axis] = high[group, axis] - low[group, axis]
    return boxes


def sort_by_group(group_ids: np.ndarray, num_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort rows by their group, with a stable counting sort.

    Args:
        group_ids: (N,) each row's group, from 0 to `num_groups` - 1.
        num_groups: The number of groups, K.

    Returns:
        The (N,) int32 `order` and the (K + 1,) int64 `offsets`, such that the rows of group k
            are `order[offsets[k] : offsets[k + 1]]`.
    """
    group_ids = np.ascontiguousarray(group_ids, np.int32)
    order = np.empty(len(group_ids), np.int32)
    offsets = np.zeros(num_groups + 2, np.int64)
    _counting_sort(group_ids, order, offsets)
    return order, offsets[:-1]


@jit.kernel(allocates=False)
def _counting_sort(group_ids: np.ndarray, order: np.ndarray, offsets: np.ndarray) -> None:
    """`offsets[k + 1]` is group k's next free place, and so ends as the start of group k + 1."""
    for i in range(len(group_ids)):
        offsets[group_ids[i] + 2] += 1
    for k in range(1, len(offsets)):
        offsets[k] += offsets[k - 1]
    for i in range(len(group_ids)):
        order[offsets[group_ids[i] + 1]] = i
        offsets[group_ids[i] + 1] += 1


def voxel_downsample(xyz: np.ndarray, voxel_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Keep the first point in each occupied voxel.

    Args:
        xyz: (N, 3) points.
        voxel_size: A voxel's side, in the points' unit. The grid starts at the origin.

    Returns:
        The (V,) int32 rows that are kept, in rising order; and (N,) int32: for each point, the
            index among the kept rows of the point that stands for its voxel.
    """
    num_slots = 1
    while num_slots < _MIN_SLOTS_PER_POINT * len(xyz):
        num_slots *= 2
    voxel_in_slot = np.full(num_slots, -1, np.int32)  # a hash table with linear probing
    kept_rows = np.empty(len(xyz), np.int32)
    voxel_keys = np.empty(len(xyz), np.uint64)
    voxel_of_point = np.empty(len(xyz), np.int32)
    num_voxels = _hash_voxels(xyz, voxel_size, voxel_in_slot, voxel_keys, kept_rows, voxel_of_point)
    return kept_rows[:num_voxels], voxel_of_point


@jit.kernel(allocates=False)
def _hash_voxels(
    xyz: np.ndarray,
    voxel_size: float,
    voxel_in_slot: np.ndarray,
    voxel_keys: np.ndarray,
    kept_rows: np.ndarray,
    voxel_of_point: np.ndarray,
) -> int:
    """Fill in the four arrays, and return the number of voxels."""
    num_slots = len(voxel_in_slot)
    num_voxels = 0
    for i in range(len(xyz)):
        key = np.uint64(0)
        for axis in range(3):  # 64 well-mixed bits stand for the voxel
            key += np.uint64(np.int64(np.floor(xyz[i, axis] / voxel_size)))
            key = (key ^ (key >> np.uint64(31))) * _HASH_MULTIPLIER
        slot = np.int64(key >> np.uint64(32)) & (num_slots - 1)
        while voxel_in_slot[slot] >= 0 and voxel_keys[voxel_in_slot[slot]] != key:
            slot = (slot + 1) & (num_slots - 1)
        if voxel_in_slot[slot] < 0:
            voxel_in_slot[slot] = num_voxels
            voxel_keys[num_voxels] = key
            kept_rows[num_voxels] = i
            num_voxels += 1
        voxel_of_point[i] = voxel_in_slot[slot]
    return num_voxels


def downsample_to(xyz: np.ndarray, max_points: int) -> tuple[np.ndarray, np.ndarray]:
    """Downsample with ever larger voxels, until few enough points are left.

    Args:
        xyz: (N, 3) points, in metres.
        max_points: The most points to keep.

    Returns:
        The (V,) int32 rows that are kept, in rising order; and (N,) int32: for each point, the
            index among the kept rows of the point that stands for it.
    """
    kept_rows = voxel_of_point = np.arange(len(xyz), dtype=np.int32)
    voxel_size = _FIRST_VOXEL_SIZE_METRES
    while len(kept_rows) > max_points:
        still_kept, coarser_voxel = voxel_downsample(xyz.take(kept_rows, axis=0), voxel_size)
        kept_rows = kept_rows[still_kept]
        voxel_of_point = coarser_voxel[voxel_of_point]
        # Points lie on surfaces, so their number falls with the square of the voxel size.
        voxel_size *= max(np.sqrt(len(kept_rows) / max_points), _MIN_VOXEL_GROWTH)
    return kept_rows, voxel_of_point


def mean_colours(rgb: np.ndarray, group: np.ndarray, num_groups: int) -> np.ndarray:
    """Average the colours of each group of points.

    Args:
        rgb: (N, 3) colours.
        group: (N,) each point's group, or -1.
        num_groups: The number of groups, G.

    Returns:
        (G, 3) float64. A group without points has NaN.
    """
    bins = group + 1  # bin 0 takes the points of no group
    counts = np.bincount(bins, minlength=num_groups + 1)[1:, None]
    sums = [np.bincount(bins, weights=channel, minlength=num_groups + 1)[1:] for channel in rgb.T]
    return np.stack(sums, axis=1) / np.where(counts > 0, counts, np.nan)
