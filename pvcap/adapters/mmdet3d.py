"""A transform for mmdetection3d. Importing this registers it, if mmdetection3d is installed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pvcap.adapters.paster import Paster
from pvcap.augment.join import append, extend
from pvcap.augment.label_map import our_spelling
from pvcap.db import Store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.io.masks import object_labels
from pvcap.label_names import NYU40, S3DIS, SCANNET20
from pvcap.scene import Scene

_CLASSES = {NYU40: SCANNET20[2:], S3DIS: S3DIS[7:12]}


class PvcapPaste(Paster):
    """Put it after `GlobalAlignment`, and before `PointSegClassMapping`.

    `classes` names the boxes' classes, in order. The default is that of its ScanNet or S3DIS.
    """

    def __init__(
        self, db: Store | Location, *, classes: Sequence[str] | None = None, **settings: Any
    ) -> None:
        super().__init__(db, **settings)
        labels = self.labels.labels
        names = [our_spelling(name) for name in classes or ()]
        names = names or list(_CLASSES.get(labels, self.labels.classes))
        if unknown := [name for name in names if name not in labels]:
            raise PvcapError(f"classes: {self.mixer.db.path} has no label '{unknown[0]}'")
        self._our_class = self.labels.classify(np.array([labels.index(name) for name in names]))
        self._its_class = np.array([names.index(n) if n in names else -1 for n in labels])

    def __call__(self, results: dict[str, Any]) -> dict[str, Any]:
        points, boxes = results["points"], results.get("gt_bboxes_3d")
        table, semantic = points.tensor.numpy(), results.get("pts_semantic_mask")
        labels = {"semantic": semantic, "instance": results.get("pts_instance_mask")}
        if boxes is not None:
            if boxes.tensor[:, 6:].any():
                raise PvcapError("PvcapPaste takes boxes without yaw: put it before any rotation.")
            classes = self._our_class[results["gt_labels_3d"]]
            centred = np.hstack([boxes.gravity_center.numpy(), boxes.dims.numpy()])
            labels |= {"boxes": centred[classes >= 0], "classes": classes[classes >= 0]}
        added = self._additions("The sample", table[:, :3], **labels)
        if added is None:
            return results

        results["points"] = points.new_point(_points(table, points.attribute_dims or {}, added))
        for key, name in (("pts_semantic_mask", "semantic"), ("pts_instance_mask", "instance")):
            if key in results:
                results[key] = extend(results[key], name, added)
        if boxes is not None:
            ours = (
                self.label_map.ours("The sample", added.semantic)
                if semantic is not None
                else added.semantic
            )
            classes = self._its_class[object_labels(replace(added, semantic=ours))]
            rows = np.pad(
                added.objects.boxes[classes >= 0], [(0, 0), (0, boxes.tensor.shape[1] - 6)]
            )
            rows[:, 2] -= rows[:, 5] / 2
            results["gt_bboxes_3d"] = boxes.new_box(append(boxes.tensor.numpy(), rows))
            results["gt_labels_3d"] = append(results["gt_labels_3d"], classes[classes >= 0])
        return results

    transform = __call__


def _points(table: np.ndarray, attributes: dict[str, Any], added: Scene) -> np.ndarray:
    joined = append(table, np.zeros((len(added.xyz), table.shape[1])))
    joined[len(table) :, :3] = added.xyz
    if "height" in attributes:
        column = attributes["height"]
        joined[len(table) :, column] = added.xyz[:, 2] + table[0, column] - table[0, 2]
    if columns := attributes.get(
        "color", [3, 4, 5] if not attributes and table.shape[1] >= 6 else []
    ):
        joined[:, columns] = extend(table[:, columns], "rgb", added)
    return joined


with suppress(ImportError):
    from mmdet3d.registry import TRANSFORMS

    TRANSFORMS.register_module(module=PvcapPaste, force=True)
