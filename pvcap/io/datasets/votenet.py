"""Writing the arrays that VoteNet's and ScanRefer's loaders read."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry import estimate_normals
from pvcap.io.columns import npy_bytes, unused_name
from pvcap.io.datasets import arrays
from pvcap.io.masks import object_labels, telling_labels
from pvcap.label_names import NYU40
from pvcap.labels import SCANNET18
from pvcap.scene import Scene


class Flavour(NamedTuple):
    vertices: str
    boxes: str
    with_ids: bool
    """ScanRefer's: every object has a box, with its id, and vertices have normals."""
    most_boxes: int
    """Its loaders raise an error past this."""


VOTENET = Flavour(arrays.VERTICES, arrays.BOXES, False, 64)
SCANREFER = Flavour(arrays.ALIGNED_VERTICES, arrays.ALIGNED_BOXES, True, 128)

_TAKEN = {suffix[1:].removesuffix(".npy") for suffix in arrays.SUFFIXES}


def with_boxes(scene: Scene, with_ids: bool, most: int) -> tuple[Scene, np.ndarray]:
    """`scene` without the objects past `most` boxes, and the rows of its box file."""
    objects, labels = scene.objects, object_labels(scene)
    rows = np.arange(len(objects))
    if not with_ids and scene.label_set.labels == NYU40:
        rows = rows[SCANNET18.classify(labels) >= 0]
    if len(rows) > most:
        scene, rows = scene.first_objects(rows[most]), rows[:most]
    table = np.column_stack([objects.boxes, labels, objects.ids])[rows, : 7 + with_ids]
    return scene, table


def export(scene: Scene, flavour: Flavour) -> dict[str, bytes]:
    """The contents of a scene's files, by name."""
    boxes = with_boxes(scene, flavour.with_ids, flavour.most_boxes)[1]  # the masks keep them all
    columns = [scene.xyz, np.zeros_like(scene.xyz) if scene.rgb is None else scene.rgb]
    if flavour.with_ids:
        columns.append(estimate_normals(scene.xyz) if scene.normal is None else scene.normal)
    signed = scene.semantic.min() < 0
    files = {flavour.vertices: np.hstack(columns, dtype=np.float32)}
    if scene.labelled:
        files |= {
            arrays.SEMANTIC: telling_labels(scene).astype(np.int32 if signed else np.uint32),
            arrays.INSTANCE: (scene.instance + 1).astype(np.uint32),
            flavour.boxes: boxes,
        }
    files |= {f"_{unused_name(name, _TAKEN)}.npy": array for name, array in scene.extras.items()}
    return {scene.name + suffix: npy_bytes(array) for suffix, array in files.items()}
