"""Pasting into plain arrays."""

import re
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pvcap.augment.join import append, extend
from pvcap.augment.label_map import LabelMap, LabelNames
from pvcap.augment.mixer import Mixer
from pvcap.errors import PvcapError
from pvcap.geometry.orientation import Survey, find_up, name_of
from pvcap.io.from_arrays import checked_boxes, class_indices, make_scene
from pvcap.scene import Scene

_CONFIRMED = WeakKeyDictionary[Mixer, int]()
_TRUSTED_AFTER = 20  # samples that passed the checks
_HIGHEST = 50  # metres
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
    label_map: LabelNames = None,
    ignore_label: int | None = None,
    **per_point: np.ndarray | None,
) -> dict[str, Any]:
    """New arrays under the same names: these, with the rows of pasted objects at their ends.

    The result always has `boxes` and `classes`. If `xyz` is a tensor, so is all of it.

    Args:
        mixer: Its database gives the objects, and its settings place them.
        index: Picks the objects, as a frame's index does.
        xyz: (N, 3), in metres with z up.
        boxes: (K, 6) of the objects that are there.
        classes: (K,) their classes in the database's label set, by name or number.
        label_map: What `semantic` means, if not the database's labels. See `LabelMap`.
        ignore_label: For pasted points whose label is not in `label_map`.
        per_point: Any of `rgb`, `normal`, `semantic`, `instance` and extras, each with N rows.
    """
    given = {"xyz": xyz, **per_point}
    arrays = {name: _as_array(array) for name, array in given.items() if array is not None}
    if wrong := [name for name, array in arrays.items() if array.shape[:1] != (len(xyz),)]:
        raise PvcapError(f"{wrong[0]} has no row for each of the {len(xyz):,} points")
    boxes, classes = (None if array is None else _as_array(array) for array in (boxes, classes))
    labels = arrays.get("semantic"), arrays.get("instance"), boxes, classes
    mapping = LabelMap(mixer.db.label_set, label_map, ignore_label)
    scene, added = additions_to(mixer, index, "The arrays", arrays["xyz"], mapping, *labels)
    if boxes is None or classes is None:
        boxes, classes = scene.objects.boxes, scene.objects.classes
    classes = class_indices(scene.name, classes, scene.label_set)
    joined = {name: extend(array, name, added) for name, array in arrays.items()} | {
        "boxes": append(checked_boxes(scene.name, boxes, len(classes)), added.objects.boxes),
        "classes": append(classes.astype(np.int64), added.objects.classes),
    }
    if not hasattr(xyz, "detach"):
        return joined
    torch: Any = sys.modules["torch"]  # the caller has imported it
    return {name: torch.from_numpy(array).to(xyz.device) for name, array in joined.items()}


def _as_array(array: Any) -> np.ndarray:
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)


def additions_to(
    mixer: Mixer,
    index: int,
    name: str,
    xyz: np.ndarray,
    label_map: LabelMap,
    semantic: np.ndarray | None = None,
    instance: np.ndarray | None = None,
    boxes: np.ndarray | None = None,
    classes: np.ndarray | None = None,
) -> tuple[Scene, Scene]:
    """The arrays as a scene, and the objects to add, whose ids are past all of `instance`.

    The added points' `semantic` is in the arrays' own numbering.
    """
    scene = make_scene(
        name,
        xyz,
        semantic=None if semantic is None else label_map.ours(name, semantic),
        instance=None if semantic is None else instance,
        boxes=boxes,
        classes=classes,
        label_set=mixer.db.label_set,
        strict=False,
    )
    if _CONFIRMED.setdefault(mixer, 0) < _TRUSTED_AFTER:
        _check_frame(scene)
        _check_numbering(scene, mixer)
    added = mixer.additions(scene, index, 0 if instance is None else int(instance.max()) + 1)
    if semantic is not None:
        added = replace(added, semantic=label_map.theirs(added.semantic, semantic))
    return scene, added


def _check_frame(scene: Scene) -> None:
    """Objects are pasted in metres, on a floor with z up."""
    xyz, step = scene.xyz, len(scene.xyz) // 20_000 + 1
    height = np.ptp(np.percentile(xyz[::step], (1, 99), axis=0), axis=0).min()
    if height > _HIGHEST:
        raise PvcapError(f"{scene.name}: is over {height:,.0f} high, so it is not in metres.")
    floor = xyz[::step][np.isin(scene.semantic[::step], scene.label_set.floor)]
    up = None
    with suppress(PvcapError):  # where it is unclear, it is taken on trust
        if len(floor) < 100 or np.linalg.eigh(np.cov(floor.T))[1][2, 0] ** 2 < 0.5:
            up = find_up(Survey.of(xyz[::step]))
    if up is not None and up[2] < 0.7:
        raise PvcapError(f"{scene.name}: has {name_of(up)} up. Turn it so that z is up.")


def _check_numbering(scene: Scene, mixer: Mixer) -> None:
    """Labels from another numbering show in that the floor seems to be a wall or a chair."""
    labels, step = scene.label_set, len(scene.xyz) // 2000 + 1
    xyz, semantic = scene.xyz[::step], scene.semantic[::step]
    low = xyz[:, 2] < np.quantile(xyz[:, 2], 0.02) + 0.15
    label = int(np.bincount(semantic[low] + 1).argmax()) - 1
    if label in labels.floor or (scene.semantic == labels.no_label).all():
        _CONFIRMED[mixer] += 1  # so that one odd scan cannot stop a training later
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
            "Say what its labels mean with label_map, or paste before they are mapped."
        )
