"""The size limits that every reader enforces, and the checks for them."""

import numpy as np

from pvcap.errors import PvcapError

MAX_POINTS = 20_000_000
"""The most points in one scan."""
MAX_SCAN_BYTES = 4 << 30
"""The size of the largest scan file."""
MAX_TRIANGLES = 2 * MAX_POINTS
"""The most triangles in a binary STL file, which does not declare its points."""
MAX_MESH_PARTS = 200_000
"""The most prims and instances in a USD file."""
MAX_ARCHIVE_FILES = 100_000
"""The most files in a zipped scan."""
MAX_FRAMES = 200_000
"""The most posed RGB-D frames in one capture."""
MAX_FUSED_FRAMES = 2000
"""The most frames of a capture that `read_scan` fuses."""
MAX_IMAGE_PIXELS = 50_000_000
"""The most pixels in a frame's depth or colour image."""
MAX_MATRIX_BYTES = 1 << 16
"""The size of the largest text file of a pose or of intrinsics."""
MAX_TRANSFORMS_BYTES = 256 << 20
"""The size of the largest `transforms.json`."""
MAX_FUSED_BLOCKS = 1 << 19
"""The most blocks of 4³ voxels that frames are fused in. They take 0.8 GB."""
MAX_OBJECT_ID = 1_000_000
"""The largest object id. Ids index look-up tables, so they must stay small."""
MAX_OBJECTS = 10_000
"""The most objects in one scan."""
MAX_CAPTION_BYTES = 1 << 30
"""The size of the largest caption file."""


def check_point_count(source: object, num_points: int) -> None:
    """Raise a `PvcapError` if a scan is empty, or has more than `MAX_POINTS` points.

    Args:
        source: The file or array to name in the error.
        num_points: How many points it holds or declares.
    """
    if num_points == 0:
        raise PvcapError(f"{source}: holds no points")
    if num_points > MAX_POINTS:
        raise PvcapError(f"{source}: holds {num_points:,} points, and the limit is {MAX_POINTS:,}")


def check_object_count(source: object, num_objects: int) -> None:
    """Raise a `PvcapError` if a scan has more than `MAX_OBJECTS` objects.

    Args:
        source: The file or scene to name in the error.
        num_objects: How many objects it has.
    """
    if num_objects > MAX_OBJECTS:
        raise PvcapError(f"{source}: has {num_objects:,} objects, and the limit is {MAX_OBJECTS:,}")


def check_finite(source: object, values: np.ndarray) -> None:
    """Raise a `PvcapError` if any value is NaN or infinite.

    Args:
        source: The file or array to name in the error.
        values: Numbers of any shape.
    """
    if not np.isfinite(values).all():
        raise PvcapError(f"{source}: holds values that are NaN or infinite")


def check_object_ids(source: object, object_ids: np.ndarray) -> None:
    """Raise a `PvcapError` if any object id is negative, or above `MAX_OBJECT_ID`.

    Args:
        source: The file or scene to name in the error.
        object_ids: (K,) ids.
    """
    if len(object_ids) and not (object_ids.min() >= 0 and object_ids.max() <= MAX_OBJECT_ID):
        raise PvcapError(f"{source}: object ids must lie between 0 and {MAX_OBJECT_ID:,}")
