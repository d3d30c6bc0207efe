"""Pasting for loaders in VoteNet's style: VoteNet, 3DETR, ScanRefer, Vote2Cap-DETR and others."""

from typing import Any

import numpy as np

from pvcap.adapters.base import PasteTransform
from pvcap.augment.join import append_pasted, append_rows
from pvcap.db import Store
from pvcap.db.packing import EXTRA_PREFIX
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.io.datasets.votenet_export import SCANREFER, VOTENET, make_box_table
from pvcap.scene import Scene

_ID_COLUMN = 7  # of a box: after its centre, size and label, and only in ScanRefer's files


class PvcapPaste(PasteTransform):
    """Pastes objects into a scan's four arrays. Call it right after they are loaded.

    Args:
        db: The database, or its path or URL.
        max_boxes: The loader's limit on boxes, at which pasting stops. The default is 64, or 128
            where boxes have object ids.
        **settings: The other arguments of `PasteTransform`, and any settings of `MixConfig`.
    """

    def __init__(
        self, db: Store | Location, *, max_boxes: int | None = None, **settings: Any
    ) -> None:
        super().__init__(db, **settings)
        self.max_boxes = max_boxes

    def __call__(
        self,
        vertices: np.ndarray,
        instance: np.ndarray,
        semantic: np.ndarray,
        boxes: np.ndarray,
        **extras: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        """Add objects to a scan.

        Args:
            vertices: (N, 6) positions and colours, or (N, 9) with normals too.
            instance: (N,) instance ids from 1, with 0 for none.
            semantic: (N,) labels.
            boxes: (K, 7) centres, sizes and labels, or (K, 8) with object ids too.
            **extras: Other arrays with N rows, such as `multiview`. The database must have them.

        Returns:
            The four arrays and then the extras, each with the new rows at its end.
        """
        for name in extras:
            stored_name = EXTRA_PREFIX + name
            if stored_name not in self.mixer.db.pasteable_arrays:
                raise PvcapError(f"{self.mixer.db.path}: has no {name} for pasted objects")
        if boxes.ndim != 2:  # a scan without objects
            boxes = boxes.reshape(0, _ID_COLUMN)
        file_format = SCANREFER if boxes.shape[1] == _ID_COLUMN + 1 else VOTENET
        object_ids = instance.astype(np.int64) - 1
        pasted = self._objects_to_paste(
            sample_name="The scan", xyz=vertices[:, :3], semantic=semantic, instance=object_ids
        )
        if pasted is None:
            return vertices, instance, semantic, boxes, *extras.values()

        max_new_boxes = max((self.max_boxes or file_format.max_boxes) - len(boxes), 0)
        # Objects past the limit are dropped from `pasted` too.
        pasted, new_boxes = make_box_table(pasted, file_format.with_ids, max_new_boxes)
        # Subsampling can lose all of an object's points, while its box and captions keep its id.
        # So the new ids must start past the boxes' ids too. Without an id column, the shift is 0.
        id_shift = max(int(boxes[:, _ID_COLUMN:].max(initial=0)) - int(object_ids.max()), 0)
        new_boxes[:, _ID_COLUMN:] += id_shift
        return (
            _append_vertices(vertices, pasted),
            append_rows(instance, pasted.instance + id_shift + 1),
            append_pasted(semantic, "semantic", pasted),
            append_rows(boxes, new_boxes),
            *(append_pasted(np.asarray(array), name, pasted) for name, array in extras.items()),
        )


def _append_vertices(vertices: np.ndarray, pasted: Scene) -> np.ndarray:
    """Extend the positions, colours and normals that `vertices` has. Further columns get zeros."""
    names = ("xyz", "rgb", "normal")[: vertices.shape[1] // 3]
    parts = [
        append_pasted(vertices[:, 3 * k : 3 * k + 3], name, pasted) for k, name in enumerate(names)
    ]
    further_columns = vertices[:, 3 * len(names) :]
    parts.append(np.pad(further_columns, [(0, len(pasted.xyz)), (0, 0)]))
    return np.hstack(parts)
