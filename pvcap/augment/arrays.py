"""Pasting into plain arrays."""

import numpy as np

from pvcap.augment.join import append, extend
from pvcap.augment.mixer import Mixer
from pvcap.errors import PvcapError
from pvcap.io.own import class_indices, make_scene
from pvcap.scene import Scene


def paste_arrays(
    mixer: Mixer,
    index: int,
    xyz: np.ndarray,
    *,
    boxes: np.ndarray | None = None,
    classes: np.ndarray | None = None,
    **per_point: np.ndarray,
) -> dict[str, np.ndarray]:
    """New arrays under the same names: these, with the rows of pasted objects at their ends.

    `per_point` may have `rgb`, `normal`, `semantic`, `instance` and any extras. `semantic` has the
    database's labels, and `classes` its classes. The result always has `boxes` and `classes`.
    """
    arrays = {name: np.asarray(array) for name, array in {"xyz": xyz, **per_point}.items()}
    if wrong := [name for name, array in arrays.items() if array.shape[:1] != (len(xyz),)]:
        raise PvcapError(f"{wrong[0]} has no row for each of the {len(xyz):,} points")
    semantic, instance = arrays.get("semantic"), arrays.get("instance")
    scene, added = additions_to(mixer, index, "The arrays", xyz, semantic, instance, boxes, classes)
    if boxes is None or classes is None:
        boxes, classes = scene.objects.boxes, scene.objects.classes
    classes = class_indices(scene.name, classes, scene.label_set)
    return {name: extend(array, name, added) for name, array in arrays.items()} | {
        "boxes": append(np.reshape(boxes, (-1, 6)).astype(np.float32), added.objects.boxes),
        "classes": append(classes.astype(np.int64), added.objects.classes),
    }


def additions_to(
    mixer: Mixer,
    index: int,
    name: str,
    xyz: np.ndarray,
    semantic: np.ndarray | None = None,
    instance: np.ndarray | None = None,
    boxes: np.ndarray | None = None,
    classes: np.ndarray | None = None,
) -> tuple[Scene, Scene]:
    """The arrays as a scene, and the objects to add, whose ids are past all of `instance`."""
    scene = make_scene(
        name,
        xyz,
        semantic=semantic,
        instance=None if semantic is None else instance,
        boxes=boxes,
        classes=classes,
        label_set=mixer.db.label_set,
    )
    return scene, mixer.additions(scene, index, 0 if instance is None else int(instance.max()) + 1)
