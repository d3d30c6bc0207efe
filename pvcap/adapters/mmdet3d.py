"""A transform for mmdetection3d. Importing this registers it, if mmdetection3d is installed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pvcap.adapters.base import PasteTransform
from pvcap.augment.join import append_pasted, append_rows
from pvcap.augment.label_map import canonical_name
from pvcap.db import Store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.io.masks import object_labels
from pvcap.label_names import NYU40, S3DIS, SCANNET20
from pvcap.scene import Scene

# The classes that have boxes in mmdetection3d's ScanNet and S3DIS, by the database's labels:
# all of ScanNet's but wall and floor, and S3DIS's table, chair, sofa, bookcase and board.
_DEFAULT_BOX_CLASSES = {NYU40: SCANNET20[2:], S3DIS: S3DIS[7:12]}
_MASK_KEYS = {"semantic": "pts_semantic_mask", "instance": "pts_instance_mask"}
_SAMPLE_NAME = "The sample"  # what error messages call it


class PvcapPaste(PasteTransform):
    """Pastes objects into an mmdetection3d sample.

    Put it after `GlobalAlignment`, and before `PointSegClassMapping`.

    Args:
        db: The database, or its path or URL.
        classes: The names of the boxes' classes, in order. The default is that of mmdetection3d's
            ScanNet or S3DIS.
        **settings: The other arguments of `PasteTransform`, and any settings of `MixConfig`.
    """

    def __init__(
        self, db: Store | Location, *, classes: Sequence[str] | None = None, **settings: Any
    ) -> None:
        super().__init__(db, **settings)
        labels = self.label_set.labels
        box_classes = [canonical_name(name) for name in classes or ()]
        if not box_classes:
            box_classes = list(_DEFAULT_BOX_CLASSES.get(labels, self.label_set.classes))
        for name in box_classes:
            if name not in labels:
                raise PvcapError(f"classes: {self.mixer.db.path} has no label '{name}'")
        label_of_box_class = np.array([labels.index(name) for name in box_classes])
        # A box class is an index into `box_classes`, as in `gt_labels_3d`.
        # Both tables have -1 where there is no counterpart.
        self._database_class_of_box_class = self.label_set.classify(label_of_box_class)
        self._box_class_of_label = np.array(
            [box_classes.index(name) if name in box_classes else -1 for name in labels]
        )

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        """Add objects to a sample, in place.

        Args:
            results: The sample, with `points`, and any of `gt_bboxes_3d` with `gt_labels_3d`,
                `pts_semantic_mask` and `pts_instance_mask`. Each of these is extended.

        Raises:
            PvcapError: If a box has a yaw.
        """
        points = results["points"]
        point_table = points.tensor.numpy()
        has_boxes = results.get("gt_bboxes_3d") is not None
        annotations = {name: results.get(key) for name, key in _MASK_KEYS.items()}
        if has_boxes:
            annotations["boxes"], annotations["classes"] = self._read_boxes(results)
        pasted = self._objects_to_paste(_SAMPLE_NAME, point_table[:, :3], **annotations)
        if pasted is None:
            return results

        point_table = _append_points(point_table, points.attribute_dims or {}, pasted)
        results["points"] = points.new_point(point_table)
        for name, key in _MASK_KEYS.items():
            if key in results:
                results[key] = append_pasted(results[key], name, pasted)
        if has_boxes:
            if annotations["semantic"] is not None:  # pasted labels are in the sample's numbering
                semantic = self.label_map.to_database(_SAMPLE_NAME, pasted.semantic)
                pasted = replace(pasted, semantic=semantic)
            self._append_boxes(results, pasted)
        return results

    transform = __call__

    def _read_boxes(self, results: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return the (K, 6) boxes and (K,) classes of the objects that the database knows."""
        boxes = results["gt_bboxes_3d"]
        if boxes.tensor[:, 6:].any():
            raise PvcapError("PvcapPaste takes boxes without yaw: put it before any rotation.")
        classes = self._database_class_of_box_class[results["gt_labels_3d"]]
        centred_boxes = np.hstack([boxes.gravity_center.numpy(), boxes.dims.numpy()])
        is_known = classes >= 0
        return centred_boxes[is_known], classes[is_known]

    def _append_boxes(self, results: dict[str, Any], pasted: Scene) -> None:
        """Add a box and a label for each pasted object of a class that has boxes."""
        boxes = results["gt_bboxes_3d"]
        box_classes = self._box_class_of_label[object_labels(pasted)]
        has_box = box_classes >= 0
        num_yaw_columns = boxes.tensor.shape[1] - 6
        rows = np.pad(pasted.objects.boxes[has_box], [(0, 0), (0, num_yaw_columns)])
        rows[:, 2] -= rows[:, 5] / 2  # mmdetection3d's z is the box's bottom
        results["gt_bboxes_3d"] = boxes.new_box(append_rows(boxes.tensor.numpy(), rows))
        results["gt_labels_3d"] = append_rows(results["gt_labels_3d"], box_classes[has_box])


def _append_points(table: np.ndarray, attribute_dims: dict[str, Any], pasted: Scene) -> np.ndarray:
    """Return a point table with rows for the pasted points: position, height and colour.

    `attribute_dims` is mmdetection3d's map from an attribute's name to its column or columns.
    """
    num_points, num_columns = table.shape
    joined = append_rows(table, np.zeros((len(pasted.xyz), num_columns)))
    joined[num_points:, :3] = pasted.xyz
    if "height" in attribute_dims:  # z less a constant, which any old point shows
        column = attribute_dims["height"]
        joined[num_points:, column] = pasted.xyz[:, 2] + table[0, column] - table[0, 2]
    colour_columns = attribute_dims.get("color")
    if not attribute_dims and num_columns >= 6:
        colour_columns = [3, 4, 5]
    if colour_columns:
        joined[:, colour_columns] = append_pasted(table[:, colour_columns], "rgb", pasted)
    return joined


with suppress(ImportError):
    from mmdet3d.registry import TRANSFORMS

    TRANSFORMS.register_module(module=PvcapPaste, force=True)
