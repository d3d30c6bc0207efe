"""What a user may say about a scan's file, in place of what would be estimated."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry.orientation import AXES, METRES_PER_UNIT
from pvcap.io.scans.surface import ScanSurface

UpOption = str | Sequence[float] | np.ndarray | None
"""An up direction as a user gives it: an axis such as "-y", a vector, or "X,Y,Z"."""
UnitsOption = str | float | None
"""A unit of length as a user gives it: a name such as "mm", or the metres in one unit."""


class ScanHints(NamedTuple):
    """A user's options for reading a scan. A field is None if its value is to be estimated."""

    up: tuple[float, ...] | None = None
    """The up direction, as a unit vector in the file's coordinates."""
    scale: float | None = None
    """Metres in one of the file's units."""
    room_height: float | None = None
    """Metres from the scan's lowest surface to its highest, which then gives the scale."""
    columns: tuple[str, ...] | None = None
    """The names of the first columns of a text file or an array."""

    @classmethod
    def parse(
        cls,
        up: UpOption = None,
        units: UnitsOption = None,
        room_height: float | None = None,
        columns: str | Sequence[str] | None = None,
    ) -> Self:
        """Parse and check the options of the command line or of `read_scan`.

        Args:
            up: One of z, y, x, -z, -y and -x, or a vector of any length.
            units: One of m, cm, mm, in and ft, or the metres in one unit.
            room_height: In place of `units`, the scan's true height in metres.
            columns: Column names, as a sequence or as text such as "id,x,y,z,r,g,b".

        Raises:
            PvcapError: If an option is malformed, or if two conflict.
        """
        if units is not None and room_height is not None:
            raise PvcapError("Give --units or --room-height, not both.")
        if room_height is not None and not 0.5 <= room_height <= 100:
            raise PvcapError(f"--room-height is in metres, from 0.5 to 100, not {room_height}.")
        column_names = None if columns is None else _parse_columns(columns)
        return cls(
            up=None if up is None else _parse_up(up),
            scale=None if units is None else _parse_units(units),
            room_height=room_height,
            columns=column_names,
        )


class HintedSurface(NamedTuple):
    """A file's surface, with what is known of its up direction and its units."""

    surface: ScanSurface
    """The points or the mesh, in the file's own axes and units."""
    hints: ScanHints
    """From a format's reader, what the file states. From `read_hinted_scan`, the user's too."""


def _split_list(text: str) -> list[str]:
    """Split text such as "a, b", "a b" or "(a, b)" into its items."""
    return re.split(r"\s*,\s*|\s+", text.strip(" ()[]"))


def _parse_columns(columns: str | Sequence[str]) -> tuple[str, ...]:
    names = _split_list(columns) if isinstance(columns, str) else columns
    if not {"x", "y", "z"} <= {name.lower() for name in names}:
        raise PvcapError("--columns must name x, y and z, as in id,x,y,z,r,g,b.")
    return tuple(names)


def _parse_up(up: str | Sequence[float] | np.ndarray) -> tuple[float, ...]:
    components: object = up
    if isinstance(up, str):
        components = AXES.get(up.lower().removeprefix("+")) or _split_list(up)
    try:
        vector = np.array(components, float).reshape(3)
    except ValueError:
        vector = np.zeros(3)  # refused below
    length = np.linalg.norm(vector)
    if not 0 < length < math.inf:
        raise PvcapError(f"--up is one of {', '.join(AXES)}, or a vector X,Y,Z, not '{up}'.")
    return tuple((vector / length).tolist())


def _parse_units(units: str | float) -> float:
    try:
        metres_per_unit = float(METRES_PER_UNIT.get(str(units).lower(), units))
    except ValueError:
        metres_per_unit = 0.0  # refused below
    if not 0 < metres_per_unit < math.inf:
        raise PvcapError(
            f"--units is one of {', '.join(METRES_PER_UNIT)}, or the metres in one unit, "
            f"not '{units}'."
        )
    return metres_per_unit
