"""Recognise a stack of storeys in a scan whose units may be unknown."""

from typing import NamedTuple

import numpy as np

from pvcap.geometry.orientation.sample import UniformSample
from pvcap.geometry.storeys import MIN_STACK_METRES, find_storeys_in_sample

_METRIC_SCALES = (1.0, 0.01, 0.001)  # metres in one unit
_MAX_STOREY_METRES = 5.0  # with a higher storey, the units are probably others, such as feet
_MAX_SPACING_METRES = 0.4  # a coarser sample shows no floors


class Stack(NamedTuple):
    """Two or more storeys, one above another."""

    scale: float
    """The metres in one unit, at which the storeys were found."""
    is_usual: bool
    """Whether each then has the height of a room."""
    storeys: list[UniformSample]
    """The points of each, from the lowest."""


def find_stack(upright: UniformSample, scale: float | None) -> Stack | None:
    """Split a scan into storeys, or return None if it has only one.

    Args:
        upright: The scan, rotated so that z is up.
        scale: The metres in one unit. With None, m, cm and mm are tried.
    """
    bottom, top = upright.robust_bounds()[:, 2]
    for candidate in _METRIC_SCALES if scale is None else (scale,):
        spacing = upright.voxel_size * candidate
        if (top - bottom) * candidate < MIN_STACK_METRES or spacing > _MAX_SPACING_METRES:
            continue
        xyz = upright.xyz * candidate
        storeys = find_storeys_in_sample(xyz, upright.normal, spacing)
        if len(storeys.cuts):
            tallest = np.diff(storeys.floors, append=top * candidate).max()
            storey_of_point = storeys.storey_of(xyz[:, 2])
            parts = [upright.select(storey_of_point == k) for k in range(len(storeys.floors))]
            return Stack(candidate, tallest <= _MAX_STOREY_METRES, parts)
    return None
