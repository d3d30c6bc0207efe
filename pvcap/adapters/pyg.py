"""A transform for PyTorch Geometric."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pvcap.adapters.base import NUM_INDICES, PasteTransform
from pvcap.augment.join import append_pasted, append_rows
from pvcap.db import Store
from pvcap.db.storage import Location
from pvcap.errors import PvcapError
from pvcap.scene import Scene

_ARRAY_NAME_OF_KEY = {"pos": "xyz", "y": "semantic"}  # pvcap's names for a `Data`'s keys
# Edges and faces are dropped, since they would miss the new points.
_CONNECTIVITY_KEYS = ("edge_index", "edge_attr", "edge_weight", "face")


class PvcapPaste(PasteTransform):
    """Pastes objects into a PyTorch Geometric `Data` that holds a whole room.

    Args:
        db: The database, or its path or URL.
        x: The names of the parts of `data.x`, in order, such as `("rgb", "normal")`.
        **settings: The other arguments of `PasteTransform`, and any settings of `MixConfig`.
    """

    def __init__(
        self, db: Store | Location, *, x: Sequence[str] = ("rgb",), **settings: Any
    ) -> None:
        super().__init__(db, **settings)
        self._feature_names = [x] if isinstance(x, str) else x

    def __call__(self, data: Any) -> Any:
        """Return a copy of a sample with objects added, and without edges and faces.

        Args:
            data: A `Data` with `pos` (N, 3), and any of `y` (N,), `instance` (N,), `boxes` (K, 6)
                and `classes` (K,). Every other tensor with N rows is extended by its name.
        """
        arrays = {
            key: np.asarray(value)
            for key, value in data.items()
            if isinstance(value, torch.Tensor | np.ndarray)
        }
        if "pos" not in arrays:
            raise PvcapError("PvcapPaste needs the points' positions, in data.pos.")
        per_object = {key: arrays.pop(key) for key in ("boxes", "classes") if key in arrays}
        per_point = {
            key: array
            for key, array in arrays.items()
            if array.shape[:1] == (len(data.pos),) and key not in _CONNECTIVITY_KEYS
        }
        pasted = self._objects_to_paste(
            sample_name="The data",
            xyz=per_point["pos"],
            semantic=per_point.get("y"),
            instance=per_point.get("instance"),
            **per_object,
        )
        if pasted is None:
            return data

        joined = {
            key: append_rows(array, getattr(pasted.objects, key))
            for key, array in per_object.items()
        }
        for key, array in per_point.items():
            if key == "x":
                joined[key] = self._append_features(array, pasted)
            elif key == "batch":
                joined[key] = append_rows(array, array[-1:].repeat(len(pasted.xyz)))
            else:
                joined[key] = append_pasted(array, _ARRAY_NAME_OF_KEY.get(key, key), pasted)

        data = copy.copy(data)
        for key, array in joined.items():
            data[key] = torch.from_numpy(array) if torch.is_tensor(data[key]) else array
        for key in _CONNECTIVITY_KEYS:
            if key in data:
                del data[key]
        if "num_nodes" in data:
            data.num_nodes = len(data.pos)
        return data

    def _draw_index(self) -> int:
        return int(torch.randint(NUM_INDICES, ()))

    def _append_features(self, features: np.ndarray, pasted: Scene) -> np.ndarray:
        """Split (N, C) features into their named parts, extend each, and join them again."""
        names = ["xyz" if name == "pos" else name for name in self._feature_names]
        width_of = {"xyz": 3, "rgb": 3, "normal": 3}
        width_of |= {name: int(np.prod(array.shape[1:])) for name, array in pasted.extras.items()}
        widths = [width_of.get(name, 0) for name in names]
        if 0 in widths or features.shape[1:] != (sum(widths),):
            raise PvcapError(
                f"data.x has the shape {features.shape}, "
                f"which is not {' then '.join(self._feature_names)}. "
                f"Name its parts with x=(…), from {', '.join(width_of)}."
            )
        parts = np.split(features, np.cumsum(widths)[:-1], axis=1)
        return np.hstack(
            [append_pasted(part, name, pasted) for part, name in zip(parts, names, strict=True)]
        )
