"""Check per-point semantic labels and instance ids, and unify the ways of writing "none"."""

import numpy as np

from pvcap.errors import PvcapError
from pvcap.io.columns import checked_integers
from pvcap.labels import LabelSet

# The largest value of each integer type. Stored as float32, the 32-bit ones round up.
_NONE_SENTINELS = (2**8 - 1, 2**15 - 1, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32)
# Labels past the label set's last are taken for slips only within both of these limits.
_MAX_STRAY_FRACTION = 0.02  # of a scan's points
_MAX_DISTINCT_STRAY_LABELS = 2


def checked_labels(source: object, labels: np.ndarray, label_set: LabelSet) -> np.ndarray:
    """Check that semantic labels belong to a label set.

    Args:
        source: The file or array to name in an error.
        labels: (N,) integers. Any negative value means no label.
        label_set: The label set that they index.

    Returns:
        (N,) int16, with `label_set.no_label` in place of the negative values.

    Raises:
        PvcapError: If a label is past the label set's last.
    """
    if labels.max(initial=0) >= len(label_set.labels):
        raise PvcapError(
            f"{source}: has the label {labels.max()}, and those of the label set {label_set.name} "
            f"end at {len(label_set.labels) - 1}. For none, use -1 or list it as ignore."
        )
    return np.where(labels < 0, np.int16(label_set.no_label), labels).astype(np.int16)


def clean_labels(
    source: object, column: np.ndarray, num_points: int, label_set: LabelSet
) -> tuple[np.ndarray, int]:
    """Convert a file's semantic labels, treating stray values as unlabelled.

    Programs spell "no label" as NaN, or as an integer type's largest value. A few other labels
    past the set's last are annotation slips. More than that means that the label set is wrong.

    Args:
        source: The file or array to name in an error.
        column: (N,) or (N, 1) labels, of any numeric type.
        num_points: N.
        label_set: The label set that they index.

    Returns:
        (N,) int16 labels as `checked_labels` gives them, and the number of points whose stray
            value was replaced.

    Raises:
        PvcapError: If many labels are past the label set's last.
    """
    num_labels = len(label_set.labels)
    labels = clean_ids(source, column, num_points, keep_below=num_labels)
    is_unknown = labels >= num_labels
    if (
        is_unknown.any()
        and is_unknown.mean() < _MAX_STRAY_FRACTION
        and len(np.unique(labels[is_unknown])) <= _MAX_DISTINCT_STRAY_LABELS
    ):
        labels[is_unknown] = -1
    was_negative = np.ravel(column) < 0
    num_strays = np.count_nonzero((labels < 0) & ~was_negative)
    return checked_labels(source, labels, label_set), int(num_strays)


def clean_ids(source: object, column: np.ndarray, num_points: int, keep_below: int) -> np.ndarray:
    """Convert a file's per-point ids or labels to integers, with -1 for none.

    NaN, infinity and the largest value of an integer type all mean none.

    Args:
        source: The file or array to name in an error.
        column: (N,) or (N, 1) whole numbers, of any numeric type.
        num_points: N.
        keep_below: Values below this are real ids, even if they are a type's largest, as 255 is.

    Returns:
        (N,) int64.
    """
    if np.asarray(column).dtype.kind == "f":
        column = np.nan_to_num(column, nan=-1, posinf=-1, neginf=-1)
    ids = checked_integers(source, column, num_points)
    if ids.max() >= min(_NONE_SENTINELS):
        ids[np.isin(ids, _NONE_SENTINELS) & (ids >= keep_below)] = -1
    return ids
