"""Measurements of a room's boxes: of each object, of each pair, and of the room round them.

Walls and floors have no boxes, so they are estimated from the objects. Everything is computed on
first use. In a (K, K) array, the row is the object and the column is its anchor.
"""

from functools import cached_property

import numpy as np

from pvcap.graph.naming import NameIndex

_ANGLES = np.arange(8) * np.pi / 4
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).round(12)
"""(8, 2) the horizontal directions in which a speaker may look."""

LEFTWARDS = np.roll(DIRECTIONS, -2, axis=0)
"""(8, 2) the direction to the speaker's left, for each of `DIRECTIONS`."""

SEATS = frozenset(["chair", "armchair", "stool", "seat", "sofa", "bench"])
TABLES = frozenset(["table", "desk"])
_DEEP = frozenset(["bed", "toilet"])  # longer from front to back than from side to side
_FACING_SEATS = frozenset(["desk", "monitor", "keyboard", "laptop", "tv", "piano"])
_MIN_SIZE_METRES = 0.01
_FLOOR_BAND_METRES = 0.25  # objects this near the lowest one stand on the floor
# For each of `view_cues`, its weight in the estimate of which way an object faces.
_FRONT_WEIGHTS = np.array([1.0, 2.5, -1.5, 2.0, 2.0, 3.0, 2.0, 3.0, -1.0, 0.5, 1.5])


def unit(vectors: np.ndarray, softening: float = 1e-6) -> np.ndarray:
    """Scale (..., 2) `vectors` to length 1. Those shorter than `softening` stay shorter."""
    return vectors / np.sqrt((vectors**2).sum(axis=-1, keepdims=True) + softening**2)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Turn `logits` into probabilities along their last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _by_axis(operation: np.ufunc, values: np.ndarray) -> np.ndarray:
    """(K, K, D) for each pair of (K, D) `values`. Each axis lies apart, where NumPy is fastest."""
    columns = np.ascontiguousarray(values.T)
    return operation(columns[:, :, None], columns[:, None]).transpose(1, 2, 0)


class BoxLayout:
    """The geometry of K objects, in metres.

    Args:
        boxes: (K, 6) centres and sizes, with z up.
        names: The objects' classes.
    """

    def __init__(self, boxes: np.ndarray, names: NameIndex) -> None:
        self.names = names
        self.centres = boxes[:, :3]
        self.xy = boxes[:, :2]
        self.sizes = np.maximum(boxes[:, 3:], _MIN_SIZE_METRES)
        self.low = self.centres - self.sizes / 2
        self.high = self.centres + self.sizes / 2
        self.volumes = self.sizes.prod(axis=1)

    @cached_property
    def room_bounds(self) -> np.ndarray:
        """(2, 2) the low and the high corner of the rectangle round all the objects."""
        return np.array([self.low[:, :2].min(axis=0), self.high[:, :2].max(axis=0)])

    @cached_property
    def from_centre(self) -> np.ndarray:
        """(K, 2) each object's offset from the middle of the room."""
        return self.xy - self.room_bounds.mean(axis=0)

    @cached_property
    def elevations(self) -> np.ndarray:
        """(K,) the height of each object's underside above the floor."""
        bottoms = self.low[:, 2]
        return bottoms - bottoms[bottoms < bottoms.min() + _FLOOR_BAND_METRES].mean()

    @cached_property
    def wall_gaps(self) -> np.ndarray:
        """(K, 4) each object's gap to the room's bounds towards +x, +y, -x and -y."""
        low, high = self.room_bounds
        return np.hstack([high - self.high[:, :2], self.low[:, :2] - low])

    @cached_property
    def axis_wall_gaps(self) -> np.ndarray:
        """(K, 2) each object's gap to the nearer wall along x and along y."""
        return np.minimum(self.wall_gaps[:, :2], self.wall_gaps[:, 2:])

    @cached_property
    def offsets(self) -> np.ndarray:
        """(K, K, 3) from the anchor's centre to the object's."""
        return _by_axis(np.subtract, self.centres)

    @cached_property
    def axis_gaps(self) -> np.ndarray:
        """(K, K, 3) the gap between two boxes along each axis. It is negative for an overlap."""
        return np.abs(self.offsets) - _by_axis(np.add, self.sizes) / 2

    @cached_property
    def gaps(self) -> np.ndarray:
        """(K, K) the shortest distance between two boxes."""
        return np.hypot(self.floor_gaps, np.maximum(self.axis_gaps[..., 2], 0))

    @cached_property
    def floor_gaps(self) -> np.ndarray:
        """(K, K) the shortest distance between two footprints."""
        gaps = np.maximum(self.axis_gaps, 0)
        return np.hypot(gaps[..., 0], gaps[..., 1])

    @cached_property
    def distances(self) -> np.ndarray:
        """(K, K) between centres."""
        return np.sqrt((self.offsets**2).sum(axis=2))

    @cached_property
    def footprint_shares(self) -> np.ndarray:
        """(K, K) the share of the object's footprint that lies in the anchor's."""
        sides = self.sizes[:, :2]
        overlaps = np.clip(-self.axis_gaps[..., :2], 0, _by_axis(np.minimum, sides))
        return overlaps[..., 0] * overlaps[..., 1] / sides.prod(axis=1)[:, None]

    @cached_property
    def clearances(self) -> np.ndarray:
        """(K, K) the height of the object's underside above the anchor's top."""
        return self.low[:, 2, None] - self.high[:, 2]

    @cached_property
    def resting(self) -> np.ndarray:
        """(K, K) from 0 to 1: how much the object seems to rest on the anchor."""
        rise = np.clip((self.low[:, 2, None] - self.low[:, 2]) / 0.2, 0, 1)
        return self.footprint_shares * rise * np.exp(-np.maximum(self.clearances, 0) / 0.15)

    @cached_property
    def view_cues(self) -> np.ndarray:
        """(K, 8, 11) signs that someone who looks in each direction sees an object's front."""
        is_deep = self.names.has_head(_DEEP)[:, None]
        is_seat = self.names.has_head(SEATS)
        is_along_axis = np.tile([1.0, 0.0], 4)
        backed = np.repeat(np.exp(-self.wall_gaps / 0.4), 2, axis=1) * is_along_axis
        elongation = np.tanh(2 * np.log(self.sizes[:, 0] / self.sizes[:, 1]))
        is_broadside = elongation[:, None] * np.tile([-1, 0, 1, 0], 2)

        is_other = ~np.eye(len(self.xy), dtype=bool)
        towards = unit(-self.offsets[..., :2], 0.1)
        nearness = np.exp(-self.floor_gaps / 0.4) * is_other

        def pull(weights: np.ndarray) -> np.ndarray:
            return unit(np.einsum("ka,kad->kd", weights, towards), 0.3) @ DIRECTIONS.T

        at_tables = nearness * self.names.has_head(TABLES) * is_seat[:, None]
        at_seats = nearness * is_seat * self.names.has_head(_FACING_SEATS)[:, None]
        pillows = self.footprint_shares.T * self.names.has_head(frozenset(["pillow"])) * is_other
        level_with = nearness * (self.axis_gaps[..., 2] < 0)
        cues = [
            unit(self.from_centre, 0.5) @ DIRECTIONS.T,
            backed,
            np.roll(backed, 4, axis=1),
            is_broadside * ~is_deep,
            -is_broadside * is_deep,
            -pull(at_tables),
            -pull(at_seats),
            pull(pillows),
            -pull(level_with * ~is_seat),
            pull(self.resting.T),
            np.broadcast_to(is_along_axis, backed.shape),
        ]
        return np.stack(cues, axis=2)

    @cached_property
    def fronts(self) -> np.ndarray:
        """(K, 2) the direction that each object faces. It is shorter where that is uncertain."""
        return -softmax(self.view_cues @ _FRONT_WEIGHTS) @ DIRECTIONS

    @cached_property
    def bearings(self) -> np.ndarray:
        """(K, K) degrees to the left of the anchor, as seen from the middle of the room."""
        places = self.from_centre[:, 0] + 1j * self.from_centre[:, 1]
        angles = np.angle(places[:, None] * places.conj(), deg=True)
        return np.where(np.abs(angles) > 179.999, 0, angles)  # opposite is neither side

    def segment_positions(
        self, rows: np.ndarray, firsts: np.ndarray, seconds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Locate objects along the lines between pairs of anchors.

        Args:
            rows: (C,) the objects.
            firsts: (P,) one anchor of each pair.
            seconds: (P,) the other.

        Returns:
            (C, P) positions, with 0 at the first anchor and 1 at the second, and (C, P) metres
            between each object and the band that joins the anchors, negative for an overlap.
        """
        lines = self.xy[seconds] - self.xy[firsts]
        offsets = self.xy[rows, None] - self.xy[firsts]
        positions = (offsets * lines).sum(axis=2) / ((lines**2).sum(axis=1) + 1e-6)
        normals = unit(lines[:, ::-1] * [-1, 1])
        first_widths = (self.sizes[firsts, :2] * np.abs(normals)).sum(axis=1)
        second_widths = (self.sizes[seconds, :2] * np.abs(normals)).sum(axis=1)
        band_widths = first_widths + (second_widths - first_widths) * positions.clip(0, 1)
        return positions, np.abs((offsets * normals).sum(axis=2)) - band_widths / 2
