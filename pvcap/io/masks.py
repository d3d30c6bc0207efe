"""Build a scene's objects from whichever of semantic labels, instance ids and boxes it has.

A label is an index into `LabelSet.labels`, the source's fine vocabulary. A class is an index into
`LabelSet.classes`, the kinds of object, or -1 for background. Shapes: N points, K instances.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import assign_points_to_boxes, cluster_points, group_boxes, guess_shell, shell
from pvcap.io.limits import check_object_count, check_object_ids
from pvcap.scene import Objects, Scene

REMARK_BOXES = "objects were cropped by their boxes, for want of masks"
"""What a reader tells the user of a scan whose objects came from boxes with ids."""
REMARK_BOXES_WITHOUT_IDS = "objects were cropped by their boxes, which have no ids"
"""What a reader tells the user of a scan whose objects came from boxes without ids."""
REMARK_CLUSTERS = "there are no instance ids, so touching points of one label count as one object"
"""What a reader tells the user of a scan whose objects came from semantic labels alone."""
REMARK_UNLABELLED_INSTANCES = "some instances have no label, and so make no object"
"""What a reader tells the user of a scan that lost instances for want of a label."""
REMARKS_WITHOUT_IDS = (REMARK_CLUSTERS, REMARK_BOXES_WITHOUT_IDS)
"""The remarks on scans whose object ids are made up, so that no caption can refer to one."""

_CLUSTER_VOXEL_METRES = 0.1  # points of one label in touching voxels form a cluster
_MIN_CLUSTER_POINTS = 10  # a smaller cluster makes no object
# An instance with this many points of other classes than its main one is several objects.
_MIN_MIXED_POINTS = 20
_MIN_MIXED_FRACTION = 0.15  # of the instance's points. Both limits must be passed.
# The point classes to which `assign_points_to_boxes` gives a special meaning.
_IN_NO_BOX = -1
_IN_ANY_BOX = -2


def objects_from_instances(
    source: object, scene: Scene, semantic: np.ndarray, instance: np.ndarray
) -> Scene:
    """Make one object of each instance id, with the label that most of its points have.

    Args:
        source: The file or scene to name in an error.
        scene: The points and the label set.
        semantic: (N,) labels.
        instance: (N,) instance ids, negative for points of no instance.

    Returns:
        A copy of `scene` with labels, instance ids and objects.
    """
    instance_ids, instance_rows = unique_instances(source, instance)
    labels = majority_labels(instance_rows, semantic, len(instance_ids))
    names = [scene.label_set.labels[label] for label in labels.tolist()]
    classes = scene.label_set.classify(labels)
    return with_objects(scene, instance_rows, semantic, instance_ids, classes, names)


def objects_from_labels(source: object, scene: Scene, semantic: np.ndarray) -> Scene:
    """Make one object of each connected cluster of points that share a label.

    Args:
        source: The file or scene to name in an error.
        scene: The points and the label set.
        semantic: (N,) labels.

    Returns:
        A copy of `scene` with labels, instance ids and objects.
    """
    instance = np.full(len(semantic), -1)
    is_foreground = scene.label_set.classify(semantic) >= 0
    if is_foreground.any():
        cluster_of_point = cluster_points(
            scene.xyz[is_foreground], semantic[is_foreground], _CLUSTER_VOXEL_METRES
        )
        is_large = np.bincount(cluster_of_point) >= _MIN_CLUSTER_POINTS
        id_of_cluster = np.where(is_large, is_large.cumsum() - 1, -1)
        instance[is_foreground] = id_of_cluster[cluster_of_point]
    return objects_from_instances(source, scene, semantic, instance)


def objects_from_boxes(
    scene: Scene,
    semantic: np.ndarray | None,
    boxes: np.ndarray,
    box_labels: np.ndarray,
    box_ids: np.ndarray,
    names: Sequence[str] = (),
) -> Scene:
    """Make one object of each box, giving each point to the smallest box that holds it.

    A labelled point goes only to a box of its class.

    Args:
        scene: The points and the label set.
        semantic: (N,) labels. With None, the floor, walls and ceiling are guessed.
        boxes: (K, 6) centres and full sizes, in metres.
        box_labels: (K,) the label of each box.
        box_ids: (K,) the object id of each box.
        names: The name of each box's object. By default, that of its label.

    Returns:
        A copy of `scene` with labels, instance ids and objects.
    """
    label_set = scene.label_set
    boxes = np.ascontiguousarray(boxes, np.float32)
    box_classes = label_set.classify(box_labels)

    point_classes = np.full(len(scene.xyz), _IN_ANY_BOX, np.int32)
    if semantic is not None:
        point_classes[semantic != label_set.no_label] = _IN_NO_BOX
        labelled_classes = label_set.classify(semantic)
        point_classes = np.where(labelled_classes >= 0, labelled_classes, point_classes)
    box_of_point = assign_points_to_boxes(scene.xyz, point_classes, boxes, box_classes)

    if semantic is None:
        shell_part = guess_shell(scene.xyz, is_background=box_of_point < 0)
        # A part is one of `guess_shell`'s codes, which are in order floor, wall, ceiling and other.
        part_labels = (label_set.floor, label_set.walls, label_set.ceiling, ())
        label_of_part = [labels[0] if labels else label_set.no_label for labels in part_labels]
        semantic = np.array(label_of_part)[shell_part]
        box_of_point[shell_part == shell.FLOOR] = -1
        is_in_box = box_of_point >= 0
        semantic[is_in_box] = box_labels[box_of_point[is_in_box]]

    names = names or [label_set.labels[label] for label in box_labels.tolist()]
    return with_objects(scene, box_of_point, semantic, box_ids, box_classes, names, boxes)


def with_objects(
    scene: Scene,
    instance_rows: np.ndarray,
    semantic: np.ndarray,
    instance_ids: np.ndarray,
    classes: np.ndarray,
    names: Sequence[str],
    boxes: np.ndarray | None = None,
) -> Scene:
    """Annotate a scene with instances. Each that has points and a class becomes an object.

    Args:
        scene: The points and the label set.
        instance_rows: (N,) each point's row in `instance_ids`, or -1.
        semantic: (N,) labels.
        instance_ids: (K,) the id of each instance.
        classes: (K,) the class of each instance, or -1 for background.
        names: The source's name for each instance.
        boxes: (K, 6) centres and full sizes in metres. By default, the bounds of the points.

    Returns:
        A copy of `scene` with labels, instance ids, and objects in the order of their ids.
    """
    num_instances = len(instance_ids)
    point_counts = np.bincount(instance_rows + 1, minlength=num_instances + 1)[1:]
    kept_rows = np.flatnonzero((classes >= 0) & (point_counts > 0))
    kept_rows = kept_rows[np.argsort(instance_ids[kept_rows])]
    id_of_row = np.full(num_instances + 1, -1, np.int32)  # the last is for row -1
    id_of_row[kept_rows] = instance_ids[kept_rows]
    if boxes is None:
        boxes = group_boxes(scene.xyz, instance_rows, num_instances)
    objects = Objects(
        ids=id_of_row[kept_rows],
        boxes=boxes[kept_rows],
        classes=classes[kept_rows],
        names=tuple(names[row] for row in kept_rows.tolist()),
        source=tuple((scene.name, object_id) for object_id in instance_ids[kept_rows].tolist()),
        caption_table=scene.objects.caption_table,
    )
    return replace(
        scene,
        instance=id_of_row.take(instance_rows),
        semantic=semantic.astype(np.int16, copy=False),
        objects=objects,
        labelled=True,
    )


def check_ids_are_unique(source: object, point_classes: np.ndarray, instance: np.ndarray) -> None:
    """Raise a `PvcapError` if objects of different classes share an instance id.

    Some tools count from 0 or 1 in each class, which would merge a chair with a table.

    Args:
        source: The file or scene to name in the error.
        point_classes: (N,) each point's class, or -1 for background.
        instance: (N,) instance ids, negative for points of no instance.
    """
    foreground_instance = np.where(point_classes >= 0, instance, -1)
    instance_ids, instance_rows = unique_instances(source, foreground_instance)
    num_instances = len(instance_ids)
    main_classes = majority_labels(instance_rows, point_classes, num_instances)
    has_instance = instance_rows >= 0
    is_other_class = has_instance & (point_classes != np.append(main_classes, -1)[instance_rows])

    other_counts = np.bincount(instance_rows[is_other_class], minlength=num_instances)
    point_counts = np.bincount(instance_rows[has_instance], minlength=num_instances)
    is_mixed = other_counts >= _MIN_MIXED_POINTS
    is_mixed &= other_counts > _MIN_MIXED_FRACTION * point_counts
    if is_mixed.any():
        raise PvcapError(
            f"{source}: the instance id {instance_ids[is_mixed][0]} is on points of several "
            "classes. Give each object in a scan an id of its own, and other points -1."
        )


def unique_instances(source: object, instance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the instance ids that occur, like `np.unique` with its inverse but without sorting.

    Args:
        source: The file or scene to name in an error.
        instance: (N,) instance ids, negative for points of no instance.

    Returns:
        The (K,) ids in rising order, and (N,) int32 with each point's row among them, or -1.

    Raises:
        PvcapError: If an id is too large, or there are too many.
    """
    check_object_ids(source, instance.max(keepdims=True).clip(0))
    shifted_ids = np.maximum(instance.astype(np.intp) + 1, 0)  # 0 for no instance
    instance_ids = np.flatnonzero(np.bincount(shifted_ids)[1:])
    check_object_count(source, len(instance_ids))
    row_of_shifted_id = np.full(instance_ids.max(initial=0) + 2, -1, np.int32)
    row_of_shifted_id[instance_ids + 1] = np.arange(len(instance_ids))
    return instance_ids, row_of_shifted_id.take(shifted_ids)


def majority_labels(
    instance_rows: np.ndarray, labels: np.ndarray, num_instances: int
) -> np.ndarray:
    """Find the commonest label among each instance's points.

    Args:
        instance_rows: (N,) each point's instance, from 0 to K - 1. Points with -1 are skipped.
        labels: (N,) each point's label or class. -1 counts like any other.
        num_instances: K.

    Returns:
        (K,) labels. A tie goes to the lowest.
    """
    # Both are shifted by one, so that -1 has a row and a column in the table of votes.
    num_columns = int(labels.max(initial=0)) + 2
    table_index = (instance_rows + np.intp(1)) * num_columns + labels + 1
    votes = np.bincount(table_index, minlength=(num_instances + 1) * num_columns)
    return votes.reshape(-1, num_columns)[1:].argmax(axis=1) - 1


def object_labels(scene: Scene) -> np.ndarray:
    """Recover the source's label for each object, which may be finer than its class.

    Args:
        scene: A scene with K objects.

    Returns:
        (K,) the commonest label of each object's points. Where that is of another class than the
            object, a label of the object's class.
    """
    objects = scene.objects
    labels = majority_labels(objects.rows_of(scene.instance), scene.semantic, len(objects))
    matches_class = scene.label_set.classify(labels) == objects.classes
    return np.where(matches_class, labels, scene.label_set.label_of(objects.classes))


def completed_labels(scene: Scene) -> np.ndarray:
    """Fill in the semantic labels of objects' unlabelled points, as an export needs.

    Args:
        scene: A scene with N points.

    Returns:
        (N,) int16: `scene.semantic`, with an object's label on those of its points that have none.
    """
    object_rows = scene.objects.rows_of(scene.instance)
    needs_label = (object_rows >= 0) & (scene.semantic == scene.label_set.no_label)
    label_of_row = np.append(object_labels(scene), 0)  # the last is for row -1
    return np.where(needs_label, label_of_row[object_rows], scene.semantic).astype(np.int16)
