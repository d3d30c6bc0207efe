"""What a user may say of a scan's file, in place of what would be worked out."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry.orientation import AXES, UNITS

Up = str | Sequence[float] | np.ndarray | None
Units = str | float | None


class Hints(NamedTuple):
    """Each is None if it is to be worked out."""

    up: tuple[float, ...] | None = None
    """A unit vector in the file's frame."""
    scale: float | None = None
    """Metres in one of the file's units."""
    room_height: float | None = None
    """Metres from the scan's lowest surface to its highest, which then gives the scale."""
    columns: tuple[str, ...] | None = None
    """The names of a table's first columns."""

    @classmethod
    def parse(
        cls,
        up: Up = None,
        units: Units = None,
        room_height: float | None = None,
        columns: str | Sequence[str] | None = None,
    ) -> Self:
        """From options as people give them. See `read_scan`."""
        if units is not None and room_height is not None:
            raise PvcapError("Give --units or --room-height, not both.")
        if room_height is not None and not 0.5 <= room_height <= 100:
            raise PvcapError(f"--room-height is in metres, from 0.5 to 100, not {room_height}.")
        names = _split(columns) if isinstance(columns, str) else columns
        if names is not None and not {*"xyz"} <= {name.lower() for name in names}:
            raise PvcapError("--columns must name x, y and z, as in id,x,y,z,r,g,b.")
        return cls(
            up=None if up is None else _direction(up),
            scale=None if units is None else _scale(units),
            room_height=room_height,
            columns=None if names is None else tuple(names),
        )


def _split(text: str) -> list[str]:
    return re.split(r"\s*,\s*|\s+", text.strip(" ()[]"))


def _direction(up: str | Sequence[float] | np.ndarray) -> tuple[float, ...]:
    given = AXES.get(up.lower().removeprefix("+"), _split(up)) if isinstance(up, str) else up
    try:
        vector = np.array(given, float).reshape(3)
    except ValueError:
        vector = np.zeros(3)
    if not 0 < (length := np.linalg.norm(vector)) < math.inf:
        raise PvcapError(f"--up is one of {', '.join(AXES)}, or a vector X,Y,Z, not '{up}'.")
    return tuple((vector / length).tolist())


def _scale(units: str | float) -> float:
    try:
        scale = float(UNITS.get(str(units).lower(), units))
    except ValueError:
        scale = 0.0
    if not 0 < scale < math.inf:
        raise PvcapError(
            f"--units is one of {', '.join(UNITS)}, or the metres in one unit, not '{units}'."
        )
    return scale
