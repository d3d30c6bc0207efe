"""Pasting objects into a sample that is given as plain arrays or tensors."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from pvcap.augment.join import append_pasted, append_rows
from pvcap.augment.label_map import LabelMap, LabelNames
from pvcap.augment.mixer import Mixer
from pvcap.augment.sample_checks import check_label_numbering, check_units_and_up
from pvcap.errors import PvcapError
from pvcap.io.from_arrays import checked_boxes, class_indices, make_scene
from pvcap.scene import Scene

# The checks stop once this many samples have passed, so that one odd scan cannot end a training.
_SAMPLES_TO_VALIDATE = 20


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
    """Paste objects into a point cloud that is given as NumPy arrays or torch tensors.

    Args:
        mixer: Its database gives the objects, and its settings place them.
        index: A number from 0 that seeds every random choice, as in `Mixer.frame`.
        xyz: (N, 3) points, in metres with z up.
        boxes: (K, 6) centres and sizes of the objects that are there already.
        classes: (K,) classes of those objects in the database's label set, by name or number.
        label_map: What the labels in `semantic` mean, if they are not the database's: a list of
            names from id 0, a table of names by id, or `"scannet20"`.
        ignore_label: The label for pasted points whose own label is not in `label_map`.
        **per_point: Any of `rgb`, `normal`, `semantic`, `instance` and extras, each with N rows.

    Returns:
        New arrays under the same names, with the rows of the pasted objects at their ends. `boxes`
        and `classes` are always among them. If `xyz` is a tensor, all are tensors on its device.

    Raises:
        PvcapError: If the arrays do not match, are not in metres with z up, or have unknown labels.
    """
    inputs = {"xyz": xyz, **per_point}
    arrays = {name: _to_numpy(array) for name, array in inputs.items() if array is not None}
    for name, array in arrays.items():
        if array.shape[:1] != (len(xyz),):
            raise PvcapError(f"{name} has no row for each of the {len(xyz):,} points")
    boxes = None if boxes is None else _to_numpy(boxes)
    classes = None if classes is None else _to_numpy(classes)

    scene, pasted = plan_paste(
        mixer,
        index,
        sample_name="The arrays",
        xyz=arrays["xyz"],
        label_map=LabelMap(mixer.db.label_set, label_map, ignore_label),
        semantic=arrays.get("semantic"),
        instance=arrays.get("instance"),
        boxes=boxes,
        classes=classes,
    )
    if boxes is None or classes is None:
        boxes = scene.objects.boxes
        classes = scene.objects.classes
    classes = class_indices(scene.name, classes, scene.label_set)
    outputs = {name: append_pasted(array, name, pasted) for name, array in arrays.items()}
    boxes = checked_boxes(scene.name, boxes, len(classes))
    outputs["boxes"] = append_rows(boxes, pasted.objects.boxes)
    outputs["classes"] = append_rows(classes.astype(np.int64), pasted.objects.classes)

    if not hasattr(xyz, "detach"):  # not a tensor
        return outputs
    torch: Any = sys.modules["torch"]  # the caller has imported it
    return {name: torch.from_numpy(array).to(xyz.device) for name, array in outputs.items()}


def _to_numpy(array: Any) -> np.ndarray:
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array)


def plan_paste(
    mixer: Mixer,
    index: int,
    sample_name: str,
    xyz: np.ndarray,
    label_map: LabelMap,
    *,
    semantic: np.ndarray | None = None,
    instance: np.ndarray | None = None,
    boxes: np.ndarray | None = None,
    classes: np.ndarray | None = None,
) -> tuple[Scene, Scene]:
    """Check another program's sample, and choose and place the objects to add to it.

    Args:
        mixer: Its database gives the objects, and its settings place them.
        index: A number from 0 that seeds every random choice.
        sample_name: What to call the sample in error messages.
        xyz: (N, 3) points, in metres with z up.
        label_map: Translates between the sample's labels and the database's.
        semantic: (N,) labels in the sample's numbering.
        instance: (N,) instance ids.
        boxes: (K, 6) centres and sizes of the sample's objects.
        classes: (K,) classes of those objects in the database's label set.

    Returns:
        The sample as a scene, and the objects to add as another. The new objects' ids are past all
        of `instance`. If `semantic` is given, their labels are in the sample's numbering.
    """
    scene = make_scene(
        sample_name,
        xyz,
        semantic=None if semantic is None else label_map.to_database(sample_name, semantic),
        instance=None if semantic is None else instance,
        boxes=boxes,
        classes=classes,
        label_set=mixer.db.label_set,
        strict=False,  # an instance id may be on points of several classes
    )
    if mixer.num_validated_samples < _SAMPLES_TO_VALIDATE:
        check_units_and_up(scene)
        if check_label_numbering(scene, mixer.db.path):
            mixer.num_validated_samples += 1
    min_id = 0 if instance is None else int(instance.max()) + 1
    pasted = mixer.objects_to_paste(scene, index, min_id)
    if semantic is not None:
        pasted = replace(pasted, semantic=label_map.to_sample(pasted.semantic, semantic))
    return scene, pasted
