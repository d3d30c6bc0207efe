"""Which way is up in a scan, its units, and how its walls run, from its geometry alone."""

from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import estimate_normals, voxel_downsample

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
AXES = {"z": (0, 0, 1), "y": (0, 1, 0), "x": (1, 0, 0)}
AXES |= {"-z": (0, 0, -1), "-y": (0, -1, 0), "-x": (-1, 0, 0)}

_TO_Z = {
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, -1, 0], [0, 0, 1], [-1, 0, 0]],
}
_USUAL = {"z": 0.25, "y": 0.25, "x": 0.0}  # a direction's head start. The others have -0.25.
_CLEARLY = 0.2  # the lead that the best direction needs
_IF_NARROW = 0.7  # more lead, since a narrow room on its side looks much like a room
_ROOMLIKE = 1.4  # a single room's usual merit. With less, the lead must make up for it.
_NEAR_AN_AXIS = np.cos(np.radians(15))
_HEIGHTS = {"m": (1, 6), "cm": (150, 600), "mm": (1000, 6000)}  # of a room, in those units
_LOW_IN_FEET = 3.5  # a scan that is this high, or more, may be a low one in feet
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
        xyz = xyz[voxel_downsample(xyz, cell)[0]]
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
    cell = voxel_downsample(some - low, size / 12)[1]
    company = np.bincount(cell)[cell]
    some = some[company > min(3, np.median(company) / 10)]
    for axis, column in enumerate(some.T):
        kept &= (xyz[:, axis] > column.min() - size / 40) & (
            xyz[:, axis] < column.max() + size / 40
        )
    return kept


def name_of(up: np.ndarray) -> str:
    """As `--up` takes it."""
    axis = _nearest_axis(up)
    return axis if up @ AXES[axis] > 1 - 1e-9 else ",".join(f"{x + 0:.2f}" for x in up.round(2))


def turn_to_z(up: np.ndarray) -> np.ndarray:
    """(3, 3): a rotation that takes the unit vector `up` to z."""
    turn = np.array(_TO_Z[_nearest_axis(up)], float)
    return _least_turn(turn @ up) @ turn


def snapped(direction: np.ndarray) -> np.ndarray:
    """The axis that a unit vector is near, or else itself."""
    axis = np.array(AXES[_nearest_axis(direction)], float)
    return axis if direction @ axis > _NEAR_AN_AXIS else direction


def _nearest_axis(direction: np.ndarray) -> str:
    return max(AXES, key=lambda axis: direction @ AXES[axis])


def _least_turn(up: np.ndarray) -> np.ndarray:
    cross = np.array([[0, 0, -up[0]], [0, 0, -up[1]], [up[0], up[1], 0]])
    return np.eye(3) + cross + cross @ cross / (1 + up[2])


def find_up(survey: Survey) -> np.ndarray | None:
    """A unit vector, which is one of the file's axes if it is near one. None if it is no room."""
    options, directions = [], _main_directions(survey.normal)
    for direction in directions:
        for up in (direction, -direction):
            merit = _merit(survey.turned(turn_to_z(up)))
            options.append((merit + _USUAL.get(name_of(snapped(up)), -0.25), merit, snapped(up)))
    options.sort(key=lambda option: -option[0])
    (score, merit, up), (second_score, _, second) = options[:2]
    if merit == -np.inf:
        return None
    # A head start may settle a close race, but not overturn a clear one.
    _, best_merit, fittest = max(options, key=lambda option: option[1])
    lead = _CLEARLY + max(_ROOMLIKE - merit, 0)
    if name_of(up) not in _USUAL and _is_narrow(survey, directions):
        lead += _IF_NARROW
    if score - second_score < lead or best_merit - merit > _CLEARLY:
        other = second if fittest is up else fittest
        raise PvcapError(f"{name_of(up)} or {name_of(other)} could be up. Say which with --up.")
    return up


def _is_narrow(survey: Survey, directions: np.ndarray) -> bool:
    """Whether either of its two shorter sides could be its height."""
    shortest, second, _ = np.sort(np.ptp(survey.turned(directions).ends, axis=0))
    return bool(second < 1.6 * shortest)


def _main_directions(normals: np.ndarray) -> np.ndarray:
    """(3, 3): perpendicular unit vectors, along which most surfaces face."""
    normals = normals[:: 1 + len(normals) // 4000].astype(float)
    tried = normals[:: 1 + len(normals) // 200]
    support = abs(tried @ normals.T) > np.cos(np.radians(8))
    means = (support * np.sign(tried @ normals.T)) @ normals
    means /= np.linalg.norm(means, axis=1, keepdims=True) + 1e-12
    votes = support.sum(axis=1)
    square = abs(means @ means.T) < 0.1
    if not square.any():
        return np.eye(3)
    # The best pair, counting the surfaces that face along its third direction too.
    pairs = np.argwhere(square)
    pairs = pairs[np.argsort(-votes[pairs].sum(axis=1), kind="stable")[:: 1 + len(pairs) // 300]]
    thirds = np.cross(*means[pairs.T])
    totals = votes[pairs].sum(axis=1) + (abs(thirds @ normals.T) > np.cos(np.radians(8))).sum(
        axis=1
    )
    first, third = means[pairs[totals.argmax(), 0]], thirds[totals.argmax()]
    third /= np.linalg.norm(third)
    return np.array([first, np.cross(third, first), third])


def _merit(survey: Survey) -> float:
    """A room has a floor under most of it, is fuller low down, and is wider than it is high."""
    (*_, low), (*_, high) = survey.ends
    level, upright = abs(survey.normal[:, 2]) > 0.9, abs(survey.normal[:, 2]) < 0.3
    if len(level) < 500 or (level | upright).mean() < 0.6 or upright.mean() < 0.05 or low == high:
        return -np.inf
    height, side = (survey.xyz[:, 2] - low) / (high - low), 3 * survey.cell
    columns, column = voxel_downsample(survey.xyz * [1, 1, 0], side)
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


def find_scale(upright: Survey, room_height: float | None) -> float:
    """The metres in one of its units."""
    low, high = upright.ends[:, 2]
    height = high - low
    if room_height is not None and height > 0:
        return room_height / height
    remedy = "Say which with --units, or give its true height with --room-height."
    units = next(
        (name for name, (least, most) in _HEIGHTS.items() if least <= height <= most), None
    )
    if units is None:
        raise PvcapError(
            f"it is {height:.3g} high, which is no usual room in m, cm or mm. {remedy}"
        )
    if units == "m" and height >= _LOW_IN_FEET:
        # Tables and beds are level surfaces at 0.55 to 1 in metres, and 1.3 to 3.2 in feet.
        level = upright.xyz[abs(upright.normal[:, 2]) > 0.9, 2] - low
        floor = np.percentile(level, 20) if len(level) else 0
        in_metres, in_feet = (
            ((level > floor + a) & (level < floor + b)).sum() for a, b in ((0.55, 1), (1.3, 3.2))
        )
        if in_metres <= max(2 * in_feet, 0.05 * len(level)):
            raise PvcapError(f"it is {height:.3g} high, which could be m or ft. {remedy}")
    return UNITS[units]


def find_tilt(upright: Survey) -> np.ndarray:
    """The least turn that makes its floor level and its walls upright. A ceiling may slope."""
    up = np.array([0.0, 0, 1])
    for degrees in (25, 15, 8, 4, 4):
        along, heights = upright.normal @ up, upright.xyz @ up
        is_low = heights < np.mean(np.percentile(heights, _ENDS))
        level = upright.normal[is_low & (abs(along) > np.cos(np.radians(degrees)))]
        walls = upright.normal[abs(along) < np.sin(np.radians(degrees))]
        if len(level) < 0.03 * len(along):
            return np.eye(3)
        # The direction most along the level surfaces' normals, and least along the walls'.
        up = np.linalg.eigh(level.T @ level - walls.T @ walls)[1][:, -1]
        up *= np.sign(up[2])
    return _least_turn(up) if np.arccos(up[2].clip(max=1)) >= _ASKEW else np.eye(3)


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
