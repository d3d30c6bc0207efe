"""Appending pasted objects to a scene, or to another program's arrays.

An extra is a further per-point array that a scene has by name, in `Scene.extras`.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import estimate_normals
from pvcap.graph.pasting import still_true
from pvcap.io.colours import is_unit_colour
from pvcap.runtime.progress import log
from pvcap.scene import POINT_ARRAYS, Objects, Scene

_ARRAY_SYNONYMS = {
    "color": "rgb",
    "colors": "rgb",
    "colour": "rgb",
    "colours": "rgb",
    "norm": "normal",
    "normals": "normal",
}


def join_scenes(scene: Scene, pasted: Scene) -> Scene:
    """Append pasted objects to a scene.

    Args:
        scene: The scene that was pasted into.
        pasted: The new objects, from `Mixer.objects_to_paste`.

    Returns:
        A scene with the arrays that `scene` has, and those of its captions that are still true.
    """
    arrays: dict[str, Any] = {
        name: append_pasted(array, name, pasted) for name, array in scene.arrays.items()
    }
    extras = {name: append_pasted(array, name, pasted) for name, array in scene.extras.items()}
    old = scene.objects
    new = pasted.objects
    ids = np.concatenate([old.ids, new.ids])
    boxes = np.concatenate([old.boxes, new.boxes])
    names = old.names + new.names
    objects = Objects(
        ids=ids,
        boxes=boxes,
        classes=np.concatenate([old.classes, new.classes]),
        names=names,
        source=old.source + new.source,
        caption_table=still_true(old.caption_table, ids, names, boxes, kept=len(old)),
    )
    return replace(scene, **arrays, extras=extras, objects=objects)


def append_pasted(array: np.ndarray, name: str, pasted: Scene) -> np.ndarray:
    """Return a per-point array with rows for the pasted points at its end.

    Colours follow the array's range, 0 to 1 or 0 to 255. Normals that the database lacks are
    estimated. For an extra that it lacks, rows are -1 in a signed integer array, and otherwise 0.

    Args:
        array: (N, ...) values for the points that were there.
        name: What the array holds: `xyz`, `rgb`, `normal`, `semantic`, `instance` or an extra.
            Usual synonyms, such as `color`, work too.
        pasted: The new objects.

    Raises:
        PvcapError: If the database's values cannot be put in this array.
    """
    if name not in pasted.extras:
        name = _ARRAY_SYNONYMS.get(name, name)
    values = getattr(pasted, name) if name in POINT_ARRAYS else pasted.extras.get(name)
    if name == "rgb":
        if values is None:
            raise PvcapError(f"{pasted.name}: has colours, and the database's objects have none")
        if array.min() < 0:
            raise PvcapError(
                f"{pasted.name}: has colours below 0. Paste before they are normalised."
            )
        if is_unit_colour(array):
            values = values / np.float32(255)
    elif values is None and name == "normal":
        values = estimate_normals(pasted.xyz)
    elif values is None:
        _warn_once_of_missing_extra(name)
        fill_value = -1 if array.dtype.kind == "i" else 0
        values = np.full((len(pasted.xyz), *array.shape[1:]), fill_value)
    if np.prod(values.shape[1:]) != np.prod(array.shape[1:]):
        raise PvcapError(
            f"{pasted.name}: its {name} has the shape {array.shape[1:]} for each point, "
            f"and the database's has {values.shape[1:]}"
        )
    return append_rows(array, values)


@cache
def _warn_once_of_missing_extra(name: str) -> None:
    log.warning("The database has no %s, so pasted points get 0 or -1 for it.", name)


def append_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Concatenate two arrays, keeping the dtype and the row shape of the first.

    Args:
        array: (N, ...) values.
        rows: (M, ...) values to put after them.

    Raises:
        PvcapError: If a value is too large for an integer `array`.
    """
    rows = rows.reshape(len(rows), *array.shape[1:])
    if array.dtype.kind in "iu" and rows.size and rows.max() > np.iinfo(array.dtype).max:
        raise PvcapError(f"An array of {array.dtype} cannot take the pasted value {rows.max()}.")
    return np.concatenate([array, rows], dtype=array.dtype, casting="unsafe")
