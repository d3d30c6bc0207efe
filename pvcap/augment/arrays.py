"""Pasting into plain arrays."""

import re
from weakref import WeakSet

import numpy as np

from pvcap.augment.join import append, extend
from pvcap.augment.mixer import Mixer
from pvcap.errors import PvcapError
from pvcap.io.own import checked_boxes, class_indices, make_scene
from pvcap.scene import Scene

_CONFIRMED = WeakSet[Mixer]()
_MAY_COVER_A_FLOOR = re.compile(
    "floor|ground|mat|rug|carpet|stair|platform|other|object|clutter", re.I
)


def paste_arrays(
    mixer: Mixer,
    index: int,
    xyz: np.ndarray,
    *,
    boxes: np.ndarray | None = None,
    classes: np.ndarray | None = None,
    **per_point: np.ndarray | None,
) -> dict[str, np.ndarray]:
    """New arrays under the same names: these, with the rows of pasted objects at their ends.

    `per_point` may have `rgb`, `normal`, `semantic`, `instance` and any extras. `semantic` has the
    database's labels, and `classes` its classes. The result always has `boxes` and `classes`.
    """
    arrays = {
        name: np.asarray(array)
        for name, array in {"xyz": xyz, **per_point}.items()
        if array is not None
    }
    if wrong := [name for name, array in arrays.items() if array.shape[:1] != (len(xyz),)]:
        raise PvcapError(f"{wrong[0]} has no row for each of the {len(xyz):,} points")
    semantic, instance = arrays.get("semantic"), arrays.get("instance")
    scene, added = additions_to(mixer, index, "The arrays", xyz, semantic, instance, boxes, classes)
    if boxes is None or classes is None:
        boxes, classes = scene.objects.boxes, scene.objects.classes
    classes = class_indices(scene.name, classes, scene.label_set)
    return {name: extend(array, name, added) for name, array in arrays.items()} | {
        "boxes": append(checked_boxes(scene.name, boxes, len(classes)), added.objects.boxes),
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
        strict=False,
    )
    if mixer not in _CONFIRMED:
        _check_numbering(scene, mixer)
    return scene, mixer.additions(scene, index, 0 if instance is None else int(instance.max()) + 1)


def _check_numbering(scene: Scene, mixer: Mixer) -> None:
    """Labels from another numbering show in that the floor seems to be a wall or a chair."""
    labels, step = scene.label_set, len(scene.xyz) // 2000 + 1
    xyz, semantic = scene.xyz[::step], scene.semantic[::step]
    low = xyz[:, 2] < np.quantile(xyz[:, 2], 0.02) + 0.15
    label = int(np.bincount(semantic[low] + 1).argmax()) - 1
    if label in labels.floor:
        _CONFIRMED.add(mixer)  # so that one oddly labelled scan cannot stop a training later
    if not labels.floor or label in (-1, labels.no_label, *labels.floor):
        return
    own, name = low & (semantic == label), labels.labels[label]
    # A wall's foot is as low and as long, but covers little of the plan.
    covered, whole = (len(np.unique(points[:, :2] // 0.5 @ [1, 1e4])) for points in (xyz[own], xyz))
    has_floor = np.isin(semantic[low], labels.floor).mean() > 0.1
    if (
        covered > max(0.4 * whole, 12)
        and own.mean() > 0.1
        and not has_floor
        and not _MAY_COVER_A_FLOOR.search(name)
    ):
        raise PvcapError(
            f"{scene.name}: its floor has the label {label}, which in {mixer.db.path} is '{name}'. "
            "Paste before labels are mapped, and build the database with the same label set."
        )
