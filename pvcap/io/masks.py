"""A scene's objects, from whichever of labels, instance ids and boxes its source has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import clusters, group_boxes, guess_shell, shell, smallest_box
from pvcap.io.columns import integers
from pvcap.io.limits import MAX_OBJECT_ID, MAX_OBJECTS
from pvcap.labels import LabelSet
from pvcap.scene import Objects, Scene

BY_BOX = "objects were cropped by their boxes, for want of masks"
BY_CLUSTER = "there are no instance ids, so touching points of one label count as one object"
UNLABELLED = "some instances have no label, and so make no object"
BY_UNNUMBERED_BOX = "objects were cropped by their boxes, which have no ids"
WITHOUT_IDS = BY_CLUSTER, BY_UNNUMBERED_BOX
"""Such objects are numbered by us, so no sentence can be about one."""

_NONE_MARKS = (
    2**8 - 1,
    2**15 - 1,
    2**16 - 1,
    2**31 - 1,
    2**31,
    2**32 - 1,
    2**32,
)  # floats round up
_MOST_STRAYS = 0.02  # of a scan's points
_CLUSTER_CELL = 0.1  # metres
_LEAST_CLUSTER = 10  # points


def checked_labels(source: object, labels: np.ndarray, label_set: LabelSet) -> np.ndarray:
    """As int16, with one value for every point that has none."""
    if labels.max(initial=0) >= len(label_set.labels):
        raise PvcapError(
            f"{source}: has the label {labels.max()}, and those of the label set {label_set.name} "
            f"end at {len(label_set.labels) - 1}. For none, use -1 or list it as ignore."
        )
    return np.where(labels < 0, np.int16(label_set.no_label), labels).astype(np.int16)


def usable_labels(
    source: object, column: np.ndarray, points: int, label_set: LabelSet
) -> tuple[np.ndarray, int]:
    """A file's labels as `checked_labels` gives them, and the number of strays among them.

    Programs spell 'no label' as NaN, or as an integer type's largest value. A few other labels
    past the set's last are slips. More than that means that the label set is the wrong one.
    """
    known = len(label_set.labels)
    labels = ids_or_none(source, column, points, keep_below=known)
    beyond = labels >= known
    if beyond.any() and beyond.mean() < _MOST_STRAYS and len(np.unique(labels[beyond])) <= 2:
        labels[beyond] = -1
    strays = np.count_nonzero((labels < 0) & ~(np.ravel(column) < 0))
    return checked_labels(source, labels, label_set), int(strays)


def ids_or_none(source: object, column: np.ndarray, points: int, keep_below: int) -> np.ndarray:
    """(N,) int64, with -1 for NaN, and for a type's largest value if not below `keep_below`."""
    if np.asarray(column).dtype.kind == "f":
        column = np.nan_to_num(column, nan=-1, posinf=-1, neginf=-1)
    ids = integers(source, column, points)
    if ids.max() >= _NONE_MARKS[0]:
        ids[np.isin(ids, _NONE_MARKS) & (ids >= keep_below)] = -1
    return ids


def from_instances(
    source: object, scene: Scene, semantic: np.ndarray, instance: np.ndarray
) -> Scene:
    """Each id that is not negative is one object, with the label that most of its points have."""
    ids, group = group_ids(source, instance)
    labels = majority(group, semantic, len(ids))
    names = [scene.label_set.labels[label] for label in labels.tolist()]
    return with_objects(scene, group, semantic, ids, scene.label_set.classify(labels), names)


def from_labels(source: object, scene: Scene, semantic: np.ndarray) -> Scene:
    """Points of one label that hang together are one object."""
    instance, rows = np.full(len(semantic), -1), scene.label_set.classify(semantic) >= 0
    if rows.any():
        cluster = clusters(scene.xyz[rows], semantic[rows], _CLUSTER_CELL)
        large = np.bincount(cluster) >= _LEAST_CLUSTER
        instance[rows] = np.where(large, large.cumsum() - 1, -1)[cluster]
    return from_instances(source, scene, semantic, instance)


def from_boxes(
    scene: Scene,
    semantic: np.ndarray | None,
    boxes: np.ndarray,
    labels: np.ndarray,
    ids: np.ndarray,
    names: Sequence[str] = (),
) -> Scene:
    """A point goes to the smallest box round it, unless its label says that it is something else.

    `labels` are the boxes'. Without `semantic`, the floor, walls and ceiling are guessed.
    """
    label_set, boxes = scene.label_set, np.ascontiguousarray(boxes, np.float32)
    classes = label_set.classify(labels)
    point_classes = np.full(len(scene.xyz), -2, np.int32)
    if semantic is not None:
        point_classes[semantic != label_set.no_label] = -1
        point_classes = np.where((own := label_set.classify(semantic)) >= 0, own, point_classes)
    group = smallest_box(scene.xyz, point_classes, boxes, classes)
    if semantic is None:
        kinds = guess_shell(scene.xyz, group < 0)
        parts = label_set.floor, label_set.walls, label_set.ceiling, ()
        semantic = np.array([part[0] if part else label_set.no_label for part in parts])[kinds]
        group[kinds == shell.FLOOR] = -1
        semantic[group >= 0] = labels[group[group >= 0]]
    names = names or [label_set.labels[label] for label in labels.tolist()]
    return with_objects(scene, group, semantic, ids, classes, names, boxes)


def check_ids_are_unique(source: object, classes: np.ndarray, instance: np.ndarray) -> None:
    """Some tools count from 0 or 1 in each class, which would weld a chair to a table."""
    ids, group = group_ids(source, np.where(classes >= 0, instance, -1))
    foreign = (classes != np.append(majority(group, classes, len(ids)), -1)[group]) & (group >= 0)
    counts, sizes = (np.bincount(group[rows], minlength=len(ids)) for rows in (foreign, group >= 0))
    if len(welded := ids[(counts >= 20) & (counts > 0.15 * sizes)]):
        raise PvcapError(
            f"{source}: the instance id {welded[0]} is on points of several classes. "
            "Give each object in a scan an id of its own, and other points -1."
        )


def group_ids(source: object, instance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ids that occur, and each point's row among them or -1."""
    if instance.max() > MAX_OBJECT_ID:
        raise PvcapError(f"{source}: object ids must lie between 0 and {MAX_OBJECT_ID:,}")
    shifted = np.maximum(instance.astype(np.intp) + 1, 0)
    ids = np.flatnonzero(np.bincount(shifted)[1:])
    if len(ids) > MAX_OBJECTS:
        raise PvcapError(f"{source}: has {len(ids):,} objects, and the limit is {MAX_OBJECTS:,}")
    row_of_id = np.full(ids.max(initial=0) + 2, -1, np.int32)
    row_of_id[ids + 1] = np.arange(len(ids))
    return ids, row_of_id.take(shifted)


def majority(group: np.ndarray, labels: np.ndarray, groups: int) -> np.ndarray:
    """(groups,): the commonest label in each. Labels may be -1, and group -1 is skipped."""
    kinds = int(labels.max(initial=0)) + 2
    votes = np.bincount((group + np.intp(1)) * kinds + labels + 1, minlength=(groups + 1) * kinds)
    return votes.reshape(-1, kinds)[1:].argmax(axis=1) - 1


def object_labels(scene: Scene) -> np.ndarray:
    """(K,): the source's label for each object, which may be finer than its class."""
    objects, label_set = scene.objects, scene.label_set
    labels = majority(objects.rows_of(scene.instance), scene.semantic, len(objects))
    fits = label_set.classify(labels) == objects.classes
    return np.where(fits, labels, label_set.label_of(objects.classes))


def telling_labels(scene: Scene) -> np.ndarray:
    """`semantic`, with an object's label on those of its points that have none."""
    rows = scene.objects.rows_of(scene.instance)
    bare = (rows >= 0) & (scene.semantic == scene.label_set.no_label)
    return np.where(bare, np.append(object_labels(scene), 0)[rows], scene.semantic).astype(np.int16)


def with_objects(
    scene: Scene,
    group: np.ndarray,
    semantic: np.ndarray,
    ids: np.ndarray,
    classes: np.ndarray,
    names: Sequence[str],
    boxes: np.ndarray | None = None,
) -> Scene:
    """Crop `scene` by mask. `group` is each point's row in `ids`, or -1.

    A group becomes an object if it has points and a class.
    """
    points = np.bincount(group + 1, minlength=len(ids) + 1)[1:]
    rows = np.flatnonzero((classes >= 0) & (points > 0))
    rows = rows[np.argsort(ids[rows])]
    id_of_group = np.full(len(ids) + 1, -1, np.int32)
    id_of_group[rows] = ids[rows]
    objects = Objects(
        ids=id_of_group[rows],
        boxes=(group_boxes(scene.xyz, group, len(ids)) if boxes is None else boxes)[rows],
        classes=classes[rows],
        names=tuple(names[row] for row in rows.tolist()),
        source=tuple((scene.name, id_) for id_ in ids[rows].tolist()),
        caption_table=scene.objects.caption_table,
    )
    return replace(
        scene,
        instance=id_of_group.take(group),
        semantic=semantic.astype(np.int16, copy=False),
        objects=objects,
        labelled=True,
    )
