"""What every reader refuses."""

from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError

MAX_POINTS = 20_000_000
MAX_OBJECT_ID = 1_000_000


def check_point_count(path: Path, points: int) -> None:
    if points == 0:
        raise PvcapError(f"{path}: holds no points")
    if points > MAX_POINTS:
        raise PvcapError(f"{path}: holds {points:,} points, and the limit is {MAX_POINTS:,}")


def check_finite(path: Path, values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise PvcapError(f"{path}: holds values that are NaN or infinite")


def check_object_ids(path: Path, ids: np.ndarray) -> None:
    if len(ids) and not (ids.min() >= 0 and ids.max() <= MAX_OBJECT_ID):
        raise PvcapError(f"{path}: object ids must lie between 0 and {MAX_OBJECT_ID:,}")
