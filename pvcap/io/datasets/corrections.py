"""Make instance ids agree with labels that a person has corrected.

People change the label of some points, and leave their instance id as it was. So the label decides.
"""

import numpy as np

from pvcap.geometry import cluster_points
from pvcap.io.masks import majority_labels, unique_instances

_TOUCHING_METRES = 0.05  # the side of the voxels that join points into a patch
_MIN_OBJECT_POINTS = 10  # a smaller patch makes no object
_MAX_ADDITION_SHARE = 0.5  # of an object's points. A larger patch beside it is another object.


def reconcile_instances(
    source: object, xyz: np.ndarray, classes: np.ndarray, instance: np.ndarray
) -> np.ndarray:
    """Give each point the id of an object of its own class.

    An object keeps those of its points that have its commonest class. The other points of a class
    form patches of touching points. A patch joins a much larger object of that class that it
    touches, or else becomes a new object.

    Args:
        source: The file to name in an error.
        xyz: (N, 3) points, in metres.
        classes: (N,) each point's class, or -1 for background and for no label.
        instance: (N,) instance ids from 1. Lower values mean none.

    Returns:
        (N,) instance ids, with -1 for none. Those of new objects follow the highest that was given.
    """
    next_id = max(instance.max(), 0) + 1
    instance = np.where((classes >= 0) & (instance > 0), instance, -1)
    ids, rows = unique_instances(source, instance)
    main_classes = np.append(majority_labels(rows, classes, len(ids)), -1)
    instance[classes != main_classes[rows]] = -1
    is_loose = (classes >= 0) & (instance < 0)
    for category in np.unique(classes[is_loose]):
        points = np.flatnonzero(classes == category)
        instance[points] = _assign_patches(xyz[points], instance[points], next_id)
        next_id = max(next_id, instance[points].max() + 1)
    return instance


def _assign_patches(xyz: np.ndarray, instance: np.ndarray, next_id: int) -> np.ndarray:
    """The ids of one class's points, with one for each patch of those that had none."""
    from scipy.spatial import KDTree  # on use: it is slow to import

    loose = np.flatnonzero(instance < 0)
    owners = instance[instance >= 0]
    patch_of_point = cluster_points(xyz[loose], np.zeros(len(loose), int), _TOUCHING_METRES)
    gaps, nearest = KDTree(xyz[instance >= 0]).query(
        xyz[loose], distance_upper_bound=2 * _TOUCHING_METRES
    )
    patch_sizes = np.bincount(patch_of_point)
    by_gap = np.argsort(gaps, kind="stable")
    _, first_places = np.unique(patch_of_point[by_gap], return_index=True)
    # Where nothing is in reach, the tree gives the index past its last point.
    neighbours = np.append(owners, -1)[nearest[by_gap[first_places]]]

    object_sizes = np.bincount(owners + 1, minlength=1)[neighbours + 1]
    is_addition = patch_sizes < _MAX_ADDITION_SHARE * object_sizes
    is_new = ~is_addition & (patch_sizes >= _MIN_OBJECT_POINTS)
    id_of_patch = np.select([is_addition, is_new], [neighbours, next_id + is_new.cumsum() - 1], -1)
    instance = instance.copy()
    instance[loose] = id_of_patch[patch_of_point]
    return instance
