"""Writing the arrays that VoteNet's and ScanRefer's loaders read."""

from dataclasses import dataclass

import numpy as np

from pvcap.geometry import estimate_normals
from pvcap.io.columns import npy_bytes, unreserved_name
from pvcap.io.datasets import box_tables, votenet_arrays
from pvcap.io.masks import completed_labels, object_labels
from pvcap.label_names import NYU40
from pvcap.labels import SCANNET18
from pvcap.scene import Scene


@dataclass(frozen=True)
class ArrayFormat:
    """How one project's loaders expect a scan's arrays.

    Attributes:
        vertex_suffix: Ends the name of the vertex file.
        box_suffix: Ends the name of the box file.
        with_ids: Whether every object has a box with its id, as in ScanRefer.
        with_normals: Whether the vertices have normals.
        max_boxes: The most boxes in a scan. The loaders raise an error past this.
    """

    vertex_suffix: str
    box_suffix: str
    with_ids: bool
    with_normals: bool
    max_boxes: int


VOTENET = ArrayFormat(
    votenet_arrays.VERTICES, box_tables.BOXES, with_ids=False, with_normals=False, max_boxes=64
)
"""VoteNet's arrays."""
SCANREFER = ArrayFormat(
    votenet_arrays.ALIGNED_VERTICES,
    box_tables.ALIGNED_BOXES,
    with_ids=True,
    with_normals=True,
    max_boxes=128,
)
"""ScanRefer's arrays, which Scan2Cap and Vote2Cap-DETR read too."""

# Names that an extra per-point array may not have, since its file would be a standard one.
_RESERVED_NAMES = {
    suffix.removeprefix("_").removesuffix(".npy") for suffix in votenet_arrays.SUFFIXES
}


def make_box_table(scene: Scene, with_ids: bool, max_boxes: int) -> tuple[Scene, np.ndarray]:
    """Make the rows of a scene's box file.

    Args:
        scene: The scene.
        with_ids: Whether every object gets a row, with its id. Otherwise, under NYU40's labels,
            only the objects of VoteNet's 18 classes do.
        max_boxes: The most rows.

    Returns:
        The scene, cut before the first object that would exceed `max_boxes`; and the (K, 7) or
        (K, 8) table of centre, sizes, label and id.
    """
    objects = scene.objects
    labels = object_labels(scene)
    boxed_objects = np.arange(len(objects))
    if not with_ids and scene.label_set.labels == NYU40:
        boxed_objects = boxed_objects[SCANNET18.classify(labels) >= 0]
    if len(boxed_objects) > max_boxes:
        first_over_limit = boxed_objects[max_boxes]
        scene = scene.first_objects(first_over_limit)
        boxed_objects = boxed_objects[:max_boxes]
    num_columns = 8 if with_ids else 7
    table = np.column_stack([objects.boxes, labels, objects.ids])[boxed_objects, :num_columns]
    return scene, table


def encode_scene(scene: Scene, array_format: ArrayFormat) -> dict[str, bytes]:
    """Return the contents of the files of `scene` in `array_format`, by file name."""
    # Objects that get no box keep their points and masks.
    _, box_table = make_box_table(scene, array_format.with_ids, array_format.max_boxes)
    columns = [scene.xyz, np.zeros_like(scene.xyz) if scene.rgb is None else scene.rgb]
    if array_format.with_normals:
        columns.append(estimate_normals(scene.xyz) if scene.normal is None else scene.normal)
    arrays = {array_format.vertex_suffix: np.hstack(columns, dtype=np.float32)}
    if scene.labelled:
        label_dtype = np.int32 if scene.semantic.min() < 0 else np.uint32
        arrays[votenet_arrays.SEMANTIC] = completed_labels(scene).astype(label_dtype)
        # The loaders count instances from 1, and take 0 for none.
        arrays[votenet_arrays.INSTANCE] = (scene.instance + 1).astype(np.uint32)
        arrays[array_format.box_suffix] = box_table
    for name, extra in scene.extras.items():
        arrays[f"_{unreserved_name(name, _RESERVED_NAMES)}.npy"] = extra
    return {scene.name + suffix: npy_bytes(array) for suffix, array in arrays.items()}
