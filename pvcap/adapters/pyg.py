"""A transform for PyTorch Geometric."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pvcap.adapters.paster import INDICES, Paster
from pvcap.augment.join import append, extend
from pvcap.db import Store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.scene import Scene

_OUR_NAMES = {"pos": "xyz", "y": "semantic"}
_STALE = ("edge_index", "edge_attr", "edge_weight", "face")


class PvcapPaste(Paster):
    """For a `Data` with `pos`, and any of `y`, `instance`, `boxes` and `classes`.

    `x` names the parts of `data.x`, in order, such as `("rgb", "normal")`.
    """

    def __init__(
        self, db: Store | Location, *, x: Sequence[str] = ("rgb",), **settings: Any
    ) -> None:
        super().__init__(db, **settings)
        self._x = [x] if isinstance(x, str) else x

    def __call__(self, data: Any) -> Any:
        tensors = {
            k: np.asarray(v) for k, v in data.items() if isinstance(v, torch.Tensor | np.ndarray)
        }
        if "pos" not in tensors:
            raise PvcapError("PvcapPaste needs the points' positions, in data.pos.")
        labels = {key: tensors.pop(key, None) for key in ("boxes", "classes")}
        per_point = {
            key: array
            for key, array in tensors.items()
            if array.shape[:1] == (len(data.pos),) and key not in _STALE
        }
        masks = {"semantic": per_point.get("y"), "instance": per_point.get("instance")}
        added = self._additions("The data", per_point["pos"], **labels, **masks)
        if added is None:
            return data
        data = copy.copy(data)
        joined = {
            key: append(own, getattr(added.objects, key))
            for key, own in labels.items()
            if own is not None
        }
        for key, array in per_point.items():
            if key == "x":
                joined[key] = self._features(array, added)
            elif key == "batch":
                joined[key] = append(array, array[-1:].repeat(len(added.xyz)))
            else:
                joined[key] = extend(array, _OUR_NAMES.get(key, key), added)
        for key, array in joined.items():
            data[key] = torch.from_numpy(array) if torch.is_tensor(data[key]) else array
        for key in _STALE:
            if key in data:
                del data[key]
        if "num_nodes" in data:
            data.num_nodes = len(data.pos)
        return data

    def _draw(self) -> int:
        return int(torch.randint(INDICES, ()))

    def _features(self, x: np.ndarray, added: Scene) -> np.ndarray:
        names = ["xyz" if name == "pos" else name for name in self._x]
        known = {"xyz": 3, "rgb": 3, "normal": 3}
        known |= {name: int(np.prod(array.shape[1:])) for name, array in added.extras.items()}
        widths = [known.get(name, 0) for name in names]
        if 0 in widths or x.shape[1:] != (sum(widths),):
            raise PvcapError(
                f"data.x has the shape {x.shape}, which is not {' then '.join(self._x)}. "
                f"Name its parts with x=(…), from {', '.join(known)}."
            )
        parts = np.split(x, np.cumsum(widths)[:-1], axis=1)
        return np.hstack(
            [extend(part, name, added) for part, name in zip(parts, names, strict=True)]
        )
