"""Pasting for loaders in VoteNet's style: VoteNet, 3DETR, ScanRefer, Vote2Cap-DETR and others."""

from typing import Any

import numpy as np

from pvcap.adapters.paster import Paster
from pvcap.augment.join import append, extend
from pvcap.db import Store
from pvcap.db.crop import EXTRA
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.io.datasets.votenet import SCANREFER, VOTENET, with_boxes


class PvcapPaste(Paster):
    """Call it on a scan's four arrays, right after they are loaded.

    `max_boxes` is the loader's limit. By default 64, or 128 where boxes have object ids.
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
        """The four arrays with objects added, and then any `extras`, such as `multiview`."""
        if lacking := [n for n in extras if EXTRA + n not in self.mixer.db.pasteable_arrays]:
            raise PvcapError(f"{self.mixer.db.path}: has no {lacking[0]} for pasted objects")
        boxes = boxes if boxes.ndim == 2 else boxes.reshape(0, 7)
        flavour = SCANREFER if boxes.shape[1] == 8 else VOTENET
        ids = instance.astype(np.int64) - 1
        added = self._additions("The scan", vertices[:, :3], semantic=semantic, instance=ids)
        if added is None:
            return vertices, instance, semantic, boxes, *extras.values()
        room_for = max((self.max_boxes or flavour.most_boxes) - len(boxes), 0)
        added, rows = with_boxes(added, flavour.with_ids, room_for)
        # Subsampling can lose all of an object's points, while its box and captions keep its id.
        skip = max(int(boxes[:, 7:].max(initial=0)) - int(ids.max()), 0)
        rows[:, 7:] += skip
        names = ("xyz", "rgb", "normal")[: vertices.shape[1] // 3]
        columns = [
            extend(vertices[:, 3 * k : 3 * k + 3], name, added) for k, name in enumerate(names)
        ]
        columns.append(np.pad(vertices[:, 3 * len(names) :], [(0, len(added.xyz)), (0, 0)]))
        return (
            np.hstack(columns),
            append(instance, added.instance + skip + 1),
            extend(semantic, "semantic", added),
            append(boxes, rows),
            *(extend(np.asarray(array), name, added) for name, array in extras.items()),
        )
