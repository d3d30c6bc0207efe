"""Build a scene from arrays in memory, and check a scene that was put together by hand.

A label set has labels, the source's fine vocabulary, for points; and classes, the kinds of object.
Its `classify` converts labels to classes, and its `label_of` converts classes to labels.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pvcap import labels
from pvcap.errors import PvcapError
from pvcap.geometry import rotate_normals
from pvcap.io.columns import (
    checked_colours,
    checked_coordinates,
    checked_integers,
    checked_numbers,
)
from pvcap.io.limits import check_object_count, check_object_ids
from pvcap.io.masks import (
    check_ids_are_unique,
    objects_from_boxes,
    objects_from_instances,
    objects_from_labels,
)
from pvcap.io.point_labels import checked_labels
from pvcap.labels import LabelSet
from pvcap.scene import POINT_ARRAYS, SPLITS, Objects, Scene

_MAX_SQUARED_LENGTH_ERROR = 1e-3  # of a normal that counts as a unit vector


def make_scene(
    name: str,
    xyz: ArrayLike,
    *,
    rgb: ArrayLike | None = None,
    normal: ArrayLike | None = None,
    semantic: ArrayLike | None = None,
    instance: ArrayLike | None = None,
    boxes: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    extras: Mapping[str, np.ndarray] | None = None,
    label_set: str | LabelSet = "scanrefer18",
    split: str = "train",
    aligned: bool = False,
    strict: bool = True,
) -> Scene:
    """Build a scene from arrays.

    Its objects come from the first of these that is given:

    1. `instance` and `semantic`: each instance id is one object.
    2. `boxes` and `classes`: each box crops one object.
    3. `semantic` alone: each connected cluster of one label is one object.

    With none of them, the scene is unlabelled.

    Args:
        name: The scene's name.
        xyz: (N, 3) positions in metres, with z up.
        rgb: (N, 3) colours from 0 to 255, or floats from 0 to 1.
        normal: (N, 3) normals, which are scaled to unit length if need be.
        semantic: (N,) indices into the label set's `labels`, negative for no label.
        instance: (N,) object ids, negative for no object.
        boxes: (K, 6) centres and full sizes in metres, axis-aligned.
        classes: (K,) the class of each box, as a name or an index into the label set's `classes`.
        extras: Further per-point arrays by name, each of shape (N, ...).
        label_set: The label set, or the name of one.
        split: One of train, val and test.
        aligned: Whether the walls already follow the x and y axes.
        strict: Whether an instance id that is on points of several classes is an error.

    Raises:
        PvcapError: If an array has the wrong shape or values, or if `instance` comes without
            `semantic`, or `boxes` without `classes`.
    """
    label_set = labels.get_label_set(label_set)
    scene = _unlabelled_scene(name, xyz, rgb, normal, extras or {}).with_label_set(label_set)
    scene = replace(scene, split=split, aligned=aligned)

    if semantic is not None:
        semantic = _checked_semantic(scene, semantic)
        if instance is not None:
            instance = checked_integers(f"{name}: instance", np.asarray(instance), len(scene.xyz))
            if strict:
                check_ids_are_unique(name, label_set.classify(semantic), instance)
            return objects_from_instances(name, scene, semantic, instance)
        if boxes is None:
            return objects_from_labels(name, scene, semantic)

    if boxes is None:
        if instance is not None:
            raise PvcapError(f"{name}: instance needs semantic, to tell what each object is")
        return scene
    if classes is None:
        raise PvcapError(f"{name}: boxes need classes, to tell what each object is")
    classes = class_indices(name, classes, label_set)
    boxes = checked_boxes(name, boxes, len(classes))
    return objects_from_boxes(
        scene,
        semantic,
        boxes,
        box_labels=label_set.label_of(classes),
        box_ids=np.arange(len(classes)),
        names=[label_set.classes[index] for index in classes.tolist()],
    )


def checked_scene(scene: Scene) -> Scene:
    """Check a scene that was put together by hand, convert its types, and fill in its gaps.

    Missing objects are made from the instance ids. Missing instance ids are made from the objects'
    boxes.

    Args:
        scene: A scene whose arrays may be lists, or of any numeric type.

    Returns:
        A copy in the types that `Scene` documents.

    Raises:
        PvcapError: If it is not a scene, or if a field has the wrong shape or values.
    """
    if not isinstance(scene, Scene):
        raise PvcapError(f"Expected a Scene, not {type(scene).__name__}. See `make_scene`.")
    name = scene.name
    if scene.split not in SPLITS:
        raise PvcapError(f"{name}: its split is '{scene.split}', not one of {', '.join(SPLITS)}")

    points = _unlabelled_scene(name, scene.xyz, scene.rgb, scene.normal, scene.extras)
    scene = replace(
        scene, xyz=points.xyz, rgb=points.rgb, normal=points.normal, extras=points.extras
    )
    semantic = _checked_semantic(scene, scene.semantic)
    instance = checked_integers(f"{name}: instance", scene.instance, len(scene.xyz))
    max_instance_id = instance.max(keepdims=True)
    check_object_ids(name, max_instance_id.clip(0))
    has_instances = max_instance_id[0] >= 0
    transform = checked_numbers(f"{name}: transform", scene.transform, (4, 4)).astype(np.float64)
    scene = replace(
        scene, semantic=semantic, instance=instance.astype(np.int32), transform=transform
    )
    if not len(scene.objects):
        return objects_from_instances(name, scene, semantic, instance) if has_instances else scene

    objects = _checked_objects(name, scene.objects, scene.label_set)
    if has_instances:
        return replace(scene, objects=objects)
    has_labels = (semantic != scene.label_set.no_label).any()
    return objects_from_boxes(
        scene,
        semantic if has_labels else None,
        objects.boxes,
        box_labels=scene.label_set.label_of(objects.classes),
        box_ids=objects.ids,
        names=objects.names,
    )


def class_indices(scene_name: str, classes: ArrayLike, label_set: LabelSet) -> np.ndarray:
    """Convert class names to indices, and check those that are indices already.

    Args:
        scene_name: The scene to name in an error.
        classes: (K,) names, or indices into the label set's `classes`.
        label_set: The label set that they belong to.

    Returns:
        (K,) int32.

    Raises:
        PvcapError: If the label set has no such class.
    """
    class_names: Sequence[object] = label_set.classes
    indices = []
    for name_or_index in np.ravel(classes).tolist():
        if name_or_index in class_names:
            indices.append(class_names.index(name_or_index))
        elif name_or_index in range(len(class_names)):
            indices.append(name_or_index)
        else:
            raise PvcapError(
                f"{scene_name}: the label set {label_set.name} has no class {name_or_index!r}"
            )
    return np.array(indices, np.int32)


def checked_boxes(scene_name: str, boxes: ArrayLike, num_boxes: int) -> np.ndarray:
    """Check a scene's boxes.

    Args:
        scene_name: The scene to name in an error.
        boxes: (K, 6) centres and full sizes, in metres.
        num_boxes: K.

    Returns:
        (K, 6) float32.

    Raises:
        PvcapError: If there are too many, the shape is wrong, or a size is negative.
    """
    check_object_count(scene_name, num_boxes)
    boxes = np.asarray(boxes) if num_boxes else np.empty((0, 6))
    boxes = checked_numbers(f"{scene_name}: boxes", boxes, (num_boxes, 6))
    if (boxes[:, 3:] < 0).any():
        raise PvcapError(
            f"{scene_name}: a box is a centre and three sizes, which cannot be negative"
        )
    return boxes.astype(np.float32)


def checked_extras(
    source: object, extras: Mapping[str, np.ndarray], num_points: int
) -> dict[str, np.ndarray]:
    """Check a scene's further per-point arrays.

    Args:
        source: The file or scene to name in an error.
        extras: Arrays of numbers or booleans by name, each of shape (N, ...).
        num_points: N.

    Returns:
        The same arrays, little-endian.

    Raises:
        PvcapError: If a name is reserved or is not a plain word, or an array does not fit.
    """
    arrays = {name: np.asarray(array) for name, array in extras.items()}
    for name, array in arrays.items():
        if not re.fullmatch(r"\w+", name, re.ASCII) or name in POINT_ARRAYS:
            raise PvcapError(
                f"{source}: an extra cannot be named '{name}'. Use letters, digits and _, "
                f"and none of {', '.join(POINT_ARRAYS)}."
            )
        if array.shape[:1] != (num_points,) or array.dtype.kind not in "biuf":
            raise PvcapError(
                f"{source}: the extra {name} holds {array.dtype} of shape {array.shape}, "
                f"not numbers for each of {num_points:,} points"
            )
    return {
        name: array.astype(array.dtype.newbyteorder("<"), copy=False)
        for name, array in arrays.items()
    }


def _unlabelled_scene(
    name: str,
    xyz: ArrayLike,
    rgb: ArrayLike | None,
    normal: ArrayLike | None,
    extras: Mapping[str, np.ndarray],
) -> Scene:
    """Check the per-point arrays that are not annotations, and make a scene of them."""
    xyz = checked_coordinates(f"{name}: xyz", np.asarray(xyz))
    if rgb is not None:
        rgb = checked_colours(f"{name}: rgb", np.asarray(rgb), len(xyz))
    if normal is not None:
        normal = checked_numbers(f"{name}: normal", np.asarray(normal), xyz.shape)
        normal = normal.astype(np.float32, copy=False)
        squared_lengths = np.einsum("ij,ij->i", normal, normal)
        if abs(squared_lengths - 1).max() > _MAX_SQUARED_LENGTH_ERROR:
            normal = rotate_normals(normal, np.eye(4))  # which also normalises
    scene = Scene.unlabelled(name, xyz, rgb, normal)
    return replace(scene, extras=checked_extras(name, extras, len(xyz)))


def _checked_semantic(scene: Scene, semantic: ArrayLike) -> np.ndarray:
    source = f"{scene.name}: semantic"
    semantic = checked_integers(source, np.asarray(semantic), len(scene.xyz))
    return checked_labels(source, semantic, scene.label_set)


def _checked_objects(scene_name: str, objects: Objects, label_set: LabelSet) -> Objects:
    """Convert hand-made objects to our types, and give them names and sources if they lack any.

    An object's source is the scan that it came from, and its id there.
    """
    ids = checked_integers(f"{scene_name}: objects.ids", objects.ids, len(objects))
    check_object_ids(scene_name, ids)
    classes = class_indices(scene_name, objects.classes, label_set)
    boxes = checked_boxes(scene_name, objects.boxes, len(objects))
    names = tuple(objects.names) or tuple(label_set.classes[index] for index in classes.tolist())
    source = tuple(objects.source) or tuple((scene_name, object_id) for object_id in ids.tolist())
    if not len(set(ids.tolist())) == len(ids) == len(classes) == len(names) == len(source):
        raise PvcapError(
            f"{scene_name}: each object needs an id of its own, a class, a box and a name"
        )
    return Objects(
        ids=ids.astype(np.int32),
        boxes=boxes,
        classes=classes,
        names=names,
        source=source,
        caption_table=objects.caption_table,
    )
