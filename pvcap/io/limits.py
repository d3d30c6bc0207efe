"""What every reader refuses."""

import numpy as np

from pvcap.errors import PvcapError

MAX_POINTS = 20_000_000
MAX_SCAN_BYTES = 4 << 30
MAX_OBJECT_ID = 1_000_000
MAX_OBJECTS = 10_000
MAX_CAPTION_BYTES = 1 << 30


def check_point_count(source: object, points: int) -> None:
    if points == 0:
        raise PvcapError(f"{source}: holds no points")
    if points > MAX_POINTS:
        raise PvcapError(f"{source}: holds {points:,} points, and the limit is {MAX_POINTS:,}")


def check_finite(source: object, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise PvcapError(f"{source}: holds values that are NaN or infinite")


def check_object_ids(source: object, ids: np.ndarray) -> None:
    if len(ids) and not (ids.min() >= 0 and ids.max() <= MAX_OBJECT_ID):
        raise PvcapError(f"{source}: object ids must lie between 0 and {MAX_OBJECT_ID:,}")
