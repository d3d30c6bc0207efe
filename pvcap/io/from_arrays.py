"""Scenes from a program's own arrays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pvcap import labels
from pvcap.errors import PvcapError
from pvcap.geometry import turn_normals
from pvcap.io.columns import colours, coordinates, integers, numbers
from pvcap.io.limits import MAX_OBJECTS, check_object_ids
from pvcap.io.masks import (
    check_ids_are_unique,
    checked_labels,
    from_boxes,
    from_instances,
    from_labels,
)
from pvcap.labels import LabelSet
from pvcap.scene import POINT_ARRAYS, SPLITS, Objects, Scene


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
    """A scene whose objects come from `instance` and `semantic`; else from `boxes` and their
    `classes`, which are names or numbers; else from `semantic` alone.

    If `strict`, an instance id that is on points of several classes is an error.
    """
    label_set = labels.label_set(label_set)
    scene = _points(name, xyz, rgb, normal, extras or {}).with_label_set(label_set)
    scene, points = replace(scene, split=split, aligned=aligned), len(scene.xyz)
    if semantic is not None:
        semantic = _semantic(scene, semantic)
        if instance is not None:
            instance = integers(f"{name}: instance", np.asarray(instance), points)
            if strict:
                check_ids_are_unique(name, label_set.classify(semantic), instance)
            return from_instances(name, scene, semantic, instance)
        if boxes is None:
            return from_labels(name, scene, semantic)
    if boxes is None and instance is None:
        return scene
    if boxes is None or classes is None:
        lacking = "instance needs semantic" if boxes is None else "boxes need classes"
        raise PvcapError(f"{name}: {lacking}, to tell what each object is")
    classes = class_indices(name, classes, label_set)
    boxes = checked_boxes(name, boxes, len(classes))
    names = [label_set.classes[category] for category in classes.tolist()]
    return from_boxes(
        scene, semantic, boxes, label_set.label_of(classes), np.arange(len(names)), names
    )


def checked(scene: Scene) -> Scene:
    """A scene that was put together by hand, in our types and with its gaps filled, or an error."""
    if not isinstance(scene, Scene):
        raise PvcapError(f"Expected a Scene, not {type(scene).__name__}. See `make_scene`.")
    name, own, label_set = scene.name, scene.objects, scene.label_set
    if scene.split not in SPLITS:
        raise PvcapError(f"{name}: its split is '{scene.split}', not one of {', '.join(SPLITS)}")
    points = _points(name, scene.xyz, scene.rgb, scene.normal, scene.extras)
    scene = replace(
        scene, xyz=points.xyz, rgb=points.rgb, normal=points.normal, extras=points.extras
    )
    semantic = _semantic(scene, scene.semantic)
    instance = integers(f"{name}: instance", scene.instance, len(scene.xyz))
    check_object_ids(name, instance.max(keepdims=True).clip(0))
    transform = numbers(f"{name}: transform", scene.transform, (4, 4)).astype(np.float64)
    scene = replace(
        scene, semantic=semantic, instance=instance.astype(np.int32), transform=transform
    )
    if not len(own):
        return from_instances(name, scene, semantic, instance) if instance.max() >= 0 else scene

    ids = integers(f"{name}: objects.ids", own.ids, len(own))
    check_object_ids(name, ids)
    classes, boxes = (
        class_indices(name, own.classes, label_set),
        checked_boxes(name, own.boxes, len(own)),
    )
    names = tuple(own.names) or tuple(label_set.classes[c] for c in classes.tolist())
    source = tuple(own.source) or tuple((name, id_) for id_ in ids.tolist())
    if not len(set(ids.tolist())) == len(ids) == len(classes) == len(names) == len(source):
        raise PvcapError(f"{name}: each object needs an id of its own, a class, a box and a name")
    if instance.max() < 0:
        given = None if (semantic == label_set.no_label).all() else semantic
        return from_boxes(scene, given, boxes, label_set.label_of(classes), ids, names)
    objects = Objects(ids.astype(np.int32), boxes, classes, names, source, own.caption_table)
    return replace(scene, objects=objects)


def class_indices(name: str, classes: ArrayLike, label_set: LabelSet) -> np.ndarray:
    """(K,) int32, from names or numbers."""
    known: Sequence[object] = label_set.classes
    given = np.ravel(classes).tolist()
    if wrong := [c for c in given if c not in known and c not in range(len(known))]:
        raise PvcapError(f"{name}: the label set {label_set.name} has no class {wrong[0]!r}")
    return np.array([known.index(c) if c in known else c for c in given], np.int32)


def _points(
    name: str,
    xyz: ArrayLike,
    rgb: ArrayLike | None,
    normal: ArrayLike | None,
    extras: Mapping[str, np.ndarray],
) -> Scene:
    xyz = coordinates(f"{name}: xyz", np.asarray(xyz))
    if rgb is not None:
        rgb = colours(f"{name}: rgb", np.asarray(rgb), len(xyz))
    if normal is not None:
        normal = numbers(f"{name}: normal", np.asarray(normal), xyz.shape)
        normal = normal.astype(np.float32, copy=False)
        if abs(np.einsum("ij,ij->i", normal, normal) - 1).max() > 1e-3:
            normal = turn_normals(normal, np.eye(4))
    return replace(
        Scene.unlabelled(name, xyz, rgb, normal), extras=checked_extras(name, extras, len(xyz))
    )


def checked_extras(
    source: object, extras: Mapping[str, np.ndarray], points: int
) -> dict[str, np.ndarray]:
    arrays = {key: np.asarray(array) for key, array in extras.items()}
    for key, array in arrays.items():
        if not re.fullmatch(r"\w+", key, re.ASCII) or key in POINT_ARRAYS:
            raise PvcapError(
                f"{source}: an extra cannot be named '{key}'. Use letters, digits and _, "
                f"and none of {', '.join(POINT_ARRAYS)}."
            )
        if array.shape[:1] != (points,) or array.dtype.kind not in "biuf":
            raise PvcapError(
                f"{source}: the extra {key} holds {array.dtype} of shape {array.shape}, "
                f"not numbers for each of {points:,} points"
            )
    return {key: a.astype(a.dtype.newbyteorder("<"), copy=False) for key, a in arrays.items()}


def _semantic(scene: Scene, semantic: ArrayLike) -> np.ndarray:
    source = f"{scene.name}: semantic"
    return checked_labels(
        source, integers(source, np.asarray(semantic), len(scene.xyz)), scene.label_set
    )


def checked_boxes(name: str, boxes: ArrayLike, count: int) -> np.ndarray:
    if count > MAX_OBJECTS:
        raise PvcapError(f"{name}: has {count:,} objects, and the limit is {MAX_OBJECTS:,}")
    boxes = numbers(f"{name}: boxes", np.asarray(boxes) if count else np.empty((0, 6)), (count, 6))
    if (boxes[:, 3:] < 0).any():
        raise PvcapError(f"{name}: a box is a centre and three sizes, which cannot be negative")
    return boxes.astype(np.float32)
