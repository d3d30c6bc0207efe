"""Which way is up in a scan, its units, and how its walls run, from its geometry alone."""

from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import estimate_normals, thin

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
UPS = {
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]],
}
"""The turn that takes each to z."""

_USUAL = {"z": 0.25, "y": 0.25, "x": 0.0}  # a direction's head start. The others have -0.25.
_CLEARLY = 0.2  # the lead that the best direction needs
_HEIGHTS = {"m": (1, 6), "cm": (150, 600), "mm": (1000, 6000)}  # of a room, in those units
_CELLS = 40  # across the scan's thinnest side
_ENDS = (0.5, 99.5)  # percentiles, which leave out strays
_ASKEW = np.radians(1)  # less is left as it is


class Survey(NamedTuple):
    """A scan thinned to one point in each cell, so that its points stand for equal areas."""

    xyz: np.ndarray
    """In the file's units, from `origin`."""
    normal: np.ndarray
    """Each may face either way."""
    origin: np.ndarray
    cell: float

    @classmethod
    def of(cls, xyz: np.ndarray) -> "Survey":
        xyz = xyz[:: 1 + len(xyz) // 500_000].astype(np.float64)
        low, high = np.percentile(xyz, _ENDS, axis=0)
        cell = max((high - low).min() / _CELLS, (high - low).max() / 2000) or 1.0
        xyz = (xyz - low).clip(low - high - cell, 2 * (high - low) + cell)
        xyz = xyz[thin(xyz, cell)[0]]
        return cls(xyz, estimate_normals((xyz * (0.06 / cell)).astype(np.float32)), low, cell)

    def turned(self, turn: np.ndarray) -> "Survey":
        return Survey(self.xyz @ turn.T, self.normal @ turn.T, turn @ self.origin, self.cell)

    @property
    def ends(self) -> np.ndarray:
        """(2, 3): the low corner and the high one."""
        return np.percentile(self.xyz, _ENDS, axis=0)


def in_the_scan(xyz: np.ndarray) -> np.ndarray:
    """(N,) false for strays beyond the surfaces, and for the zeros that stand for no answer."""
    zero = (xyz[:, 0] == 0) & (xyz[:, 1] == 0) & (xyz[:, 2] == 0)
    kept = ~zero if zero.sum() > 1 else np.ones(len(xyz), bool)
    some = xyz[kept][:: 1 + len(xyz) // 500_000].astype(np.float64)
    if len(some) < 1000:
        return np.ones(len(xyz), bool)
    low, high = np.percentile(some, (5, 95), axis=0)
    size = (high - low).max() or 1.0
    some = some[((some > low - 20 * size) & (some < high + 20 * size)).all(axis=1)]
    cell = thin(some - low, size / 12)[1]
    company = np.bincount(cell)[cell]
    some = some[company > min(3, np.median(company) / 10)]
    for axis, column in enumerate(some.T):
        kept &= (xyz[:, axis] > column.min() - size / 40) & (
            xyz[:, axis] < column.max() + size / 40
        )
    return kept


def find_up(survey: Survey) -> str | None:
    """None if no way up makes a room of it."""
    merits = {up: _merit(survey.turned(np.array(turn))) for up, turn in UPS.items()}
    ranked = sorted(((m + _USUAL.get(up, -0.25), up) for up, m in merits.items()), reverse=True)
    (best, up), (second, other) = ranked[:2]
    if best == -np.inf:
        return None
    if best - second < _CLEARLY:
        raise PvcapError(f"{up} or {other} could be up. Say which with --up.")
    return up


def _merit(survey: Survey) -> float:
    """A room has a floor under most of it, is fuller low down, and is wider than it is high."""
    (*_, low), (*_, high) = survey.ends
    level, upright = abs(survey.normal[:, 2]) > 0.9, abs(survey.normal[:, 2]) < 0.3
    if len(level) < 500 or (level | upright).mean() < 0.6 or upright.mean() < 0.05 or low == high:
        return -np.inf
    height, side = (survey.xyz[:, 2] - low) / (high - low), 3 * survey.cell
    columns, column = thin(survey.xyz * [1, 1, 0], side)
    floor, ceiling = (
        len(np.unique(column[level & end])) / len(columns) for end in (height < 0.1, height > 0.9)
    )
    lowness, tops = 0.5 - height.mean(), height[level & (height > 0.1) & (height < 0.9)]
    if min(floor, ceiling) > 0.25:  # a ceiling is seen better than the floor, so neither tells
        floor, lowness = max(floor, ceiling), 0
    if floor < 0.12:
        return -np.inf
    tallness = (high - low) / (side * np.sqrt(len(columns)))
    furniture = 0.5 - tops.mean() if len(tops) else 0
    return floor + 3 * lowness + 1.5 * furniture - 0.6 * np.log(max(tallness, 0.2))


def find_units(upright: Survey) -> str:
    height = np.ptp(upright.ends[:, 2])
    for units, (least, most) in _HEIGHTS.items():
        if least <= height <= most:
            return units
    raise PvcapError(
        f"it is {height:.3g} high, which is no usual room in m, cm or mm. Say which with --units."
    )


def find_tilt(upright: Survey) -> np.ndarray:
    """The least turn that makes its floors and tables level."""
    up = np.array([0.0, 0, 1])
    for degrees in (25, 15, 8, 4, 4):
        along = upright.normal @ up
        if (near := abs(along) > np.cos(np.radians(degrees))).mean() < 0.05:
            return np.eye(3)
        up = np.sign(along[near]) @ upright.normal[near]
        up /= np.linalg.norm(up)
    if np.arccos(up[2].clip(max=1)) < _ASKEW:
        return np.eye(3)
    cross = np.array([[0, 0, -up[0]], [0, 0, -up[1]], [up[0], up[1], 0]])
    return np.eye(3) + cross + cross @ cross / (1 + up[2])


def find_yaw(level: Survey) -> float:
    """Radians, within 45 degrees: the turn about z that puts most walls along the axes."""
    x, y, _ = level.normal[abs(level.normal[:, 2]) < 0.3].T
    walls = np.exp(4j * np.arctan2(y, x))  # those at right angles coincide
    counts, edges = np.histogram(np.angle(walls), 36, (-np.pi, np.pi))
    peak = np.exp(1j * edges[(counts + np.roll(counts, 1)).argmax()])
    for degrees in (8, 5, 3, 3):
        if (near := abs(np.angle(walls / peak)) < 4 * np.radians(degrees)).sum() < 50:
            return 0.0
        peak = walls[near].mean()
    yaw = -float(np.angle(peak)) / 4
    return yaw if abs(yaw) >= _ASKEW and near.mean() > 0.12 else 0.0
