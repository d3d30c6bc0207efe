"""Appending pasted objects to a scene, or to another program's arrays."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import estimate_normals
from pvcap.io.colours import is_unit_colour
from pvcap.runtime.progress import log
from pvcap.scene import POINT_ARRAYS, Objects, Scene
from pvcap.text.pasting import still_true

_ALIASES = dict.fromkeys(("color", "colors", "colour", "colours"), "rgb")
_ALIASES |= {"norm": "normal", "normals": "normal"}


def join(scene: Scene, added: Scene) -> Scene:
    """`scene`, then `added`. The result has the arrays that `scene` has."""
    arrays: dict[str, Any] = {name: extend(a, name, added) for name, a in scene.arrays.items()}
    own, new = scene.objects, added.objects
    ids, boxes = np.concatenate([own.ids, new.ids]), np.concatenate([own.boxes, new.boxes])
    return replace(
        scene,
        **arrays,
        extras={name: extend(array, name, added) for name, array in scene.extras.items()},
        objects=Objects(
            ids,
            boxes,
            np.concatenate([own.classes, new.classes]),
            own.names + new.names,
            own.source + new.source,
            still_true(own.caption_table, ids, own.names + new.names, boxes, len(own)),
        ),
    )


def extend(array: np.ndarray, name: str, added: Scene) -> np.ndarray:
    """A new `array`, with the values that `added` has under `name` at its end.

    For an extra that the database lacks, those are -1 if it has signed integers, and otherwise 0.
    """
    name = name if name in added.extras else _ALIASES.get(name, name)
    values = getattr(added, name) if name in POINT_ARRAYS else added.extras.get(name)
    if values is None and name == "normal":
        values = estimate_normals(added.xyz)
    elif values is None and name == "rgb":
        raise PvcapError(f"{added.name}: has colours, and the database's objects have none")
    elif name == "rgb" and array.min() < 0:
        raise PvcapError(f"{added.name}: has colours below 0. Paste before they are normalised.")
    elif name == "rgb" and is_unit_colour(array):
        values = added.arrays["rgb"] / np.float32(255)
    elif values is None:
        _warn_once(name)
        values = np.full((len(added.xyz), *array.shape[1:]), -int(array.dtype.kind == "i"))
    assert values is not None
    if np.prod(values.shape[1:]) != np.prod(array.shape[1:]):
        raise PvcapError(
            f"{added.name}: its {name} has the shape {array.shape[1:]} for each point, "
            f"and the database's has {values.shape[1:]}"
        )
    return append(array, values)


@cache
def _warn_once(name: str) -> None:
    log.warning("The database has no %s, so pasted points get 0 or -1 for it.", name)


def append(array: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A new array, of the type and the row shape that `array` has."""
    values = values.reshape(len(values), *array.shape[1:])
    if array.dtype.kind in "iu" and values.size and values.max() > np.iinfo(array.dtype).max:
        raise PvcapError(f"An array of {array.dtype} cannot take the pasted value {values.max()}.")
    return np.concatenate([array, values], dtype=array.dtype, casting="unsafe")
