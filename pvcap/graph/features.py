"""The scorer's features: of objects, of pairs, and of a candidate beside its rivals.

They all lie roughly between -1 and 1, and none changes when the room is moved, turned by a
quarter or mirrored. Changing any of them means fitting the weights again.
"""

from functools import cached_property

import numpy as np

from pvcap.graph.colours import colour_axes, colour_probabilities
from pvcap.graph.layout import SEATS, BoxLayout, unit

PROPERTIES = (
    *("volume", "height", "length", "footprint", "squareness", "level", "elevation"),
    *("wall", "corner", "off centre", "load", "crowding", "seating"),
    *("brightness", "redness", "yellowness", "saturation"),
)
"""The columns of `SceneFeatures.properties`."""

_MAX_TABULATED_OBJECTS = 64  # with more, only the pairs that a sentence needs are measured
_SHARPNESS = 6.0  # of the comparison of two measures whose unit is a clear difference


def contrast(measures: np.ndarray, rivalry: np.ndarray, rank: int = 0) -> np.ndarray:
    """Compare each candidate with its rivals.

    Args:
        measures: (C, H, M) values, where more fits better and 1 is a clear difference.
        rivalry: (C, C, M) or (C, C, 1), from 0 to 1: how much the column is a rival of the row.
        rank: How many rivals should be ahead.

    Returns:
        (C, H, 5 * M): whether it has that rank, its lead over the best rival, its place in the
        order, whether it is in the middle, and whether it has that rank from either end.
    """
    differences = measures[None] - measures[:, None]
    weights = rivalry[:, :, None]
    balance = (weights * np.tanh(_SHARPNESS * differences)).sum(axis=1)
    num_rivals = weights.sum(axis=1)
    ahead = (num_rivals + balance) / 2
    has_rivals = np.minimum(num_rivals, 1)
    lead = -(weights * (np.tanh(differences / 2) + 1)).max(axis=1) + has_rivals
    columns = [
        np.exp(-1.5 * np.abs(ahead - rank)),
        lead * (rank == 0),
        -balance / (num_rivals + 0.5) * (rank == 0),
        np.exp(-np.abs(balance)) * has_rivals,
        np.exp(-1.5 * np.abs((num_rivals - np.abs(balance)) / 2 - rank)),
    ]
    return np.concatenate(columns, axis=2)


class SceneFeatures:
    """The features that do not depend on the sentence. Each is computed on first use.

    Args:
        layout: The geometry of K objects.
        colours: (K, 3) mean RGB from 0 to 255, or NaN.
    """

    def __init__(self, layout: BoxLayout, colours: np.ndarray) -> None:
        self.layout = layout
        self.colours = colours
        self.has_colour = ~np.isnan(colours).any(axis=1)

    @cached_property
    def colour_probabilities(self) -> np.ndarray:
        """(K, 12) how likely each of `COLOUR_NAMES` is. All are equal for an unknown colour."""
        probabilities = colour_probabilities(self.colours, self.layout.names.names)
        return np.nan_to_num(probabilities, nan=1 / probabilities.shape[1])

    @cached_property
    def properties(self) -> np.ndarray:
        """(K, 17) the `PROPERTIES`, scaled so that 1 is a clear difference."""
        layout = self.layout
        log_sides = np.log(layout.sizes + 0.05)
        nearness = np.exp(-layout.gaps / 0.3) - np.eye(len(log_sides))
        columns = [
            log_sides.sum(axis=1) / 0.6,
            log_sides[:, 2] / 0.3,
            log_sides[:, :2].max(axis=1) / 0.3,
            log_sides[:, :2].sum(axis=1) / 0.5,
            -np.abs(log_sides[:, 0] - log_sides[:, 1]) / 0.35,
            layout.centres[:, 2] / 0.3,
            layout.elevations / 0.3,
            layout.axis_wall_gaps.min(axis=1) / 0.5,
            np.linalg.norm(layout.axis_wall_gaps, axis=1) / 0.7,
            np.linalg.norm(layout.from_centre, axis=1) / 0.8,
            2 * np.log1p(layout.resting.sum(axis=0)),
            2 * np.log1p(nearness.sum(axis=1)),
            2 * np.log1p(nearness @ layout.names.has_head(SEATS)),
        ]
        axes = colour_axes(self.colours) / [0.12, 0.08, 0.12, 0.12]
        axes[~self.has_colour] = axes[self.has_colour].mean(axis=0) if self.has_colour.any() else 0
        return np.column_stack([*columns, axes])

    @cached_property
    def placements(self) -> np.ndarray:
        """(K, 7) a constant, and where each object stands, whatever its rivals do."""
        layout = self.layout
        room_radius = np.linalg.norm(np.ptp(layout.room_bounds, axis=0)) / 2
        columns = [
            np.ones(len(layout.xy)),
            np.exp(-layout.axis_wall_gaps.min(axis=1) / 0.3),
            np.exp(-layout.axis_wall_gaps.max(axis=1) / 0.6),
            np.linalg.norm(layout.from_centre, axis=1) / room_radius,
            np.tanh(layout.elevations / 0.4),
            np.tanh(layout.resting.sum(axis=1)),
            np.tanh(np.log(layout.volumes) / 3 + 0.5),
        ]
        return np.stack(columns, axis=1)

    def pairs(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """Return (C, A, 26) float32: how each of (C,) `rows` lies beside each of (A,) `anchors`."""
        if len(self.layout.xy) > _MAX_TABULATED_OBJECTS:
            return self._measure_pairs(rows, anchors)
        return self._all_pairs[rows[:, None], anchors]

    @cached_property
    def _all_pairs(self) -> np.ndarray:
        rows = np.arange(len(self.layout.xy))
        return self._measure_pairs(rows, rows)

    def _measure_pairs(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        layout = self.layout
        pairs = rows[:, None], anchors
        swapped = anchors, rows[:, None]
        offsets = layout.centres[rows, None] - layout.centres[anchors]
        rise = np.tanh(offsets[..., 2] / 0.3)
        offsets = offsets[..., :2]
        away = unit(offsets, 0.1)
        gaps = layout.gaps[pairs]
        distances = layout.distances[pairs]
        shares = layout.footprint_shares[pairs]
        anchor_shares = layout.footprint_shares[swapped]
        is_over = np.maximum(shares, anchor_shares) ** 0.5
        clearances = layout.clearances[pairs]
        anchor_clearances = layout.clearances[swapped]
        reach = np.abs(offsets) / (layout.sizes[anchors, :2] / 2 + 0.2)
        elongation = np.tanh(3 * np.log(layout.sizes[anchors, 0] / layout.sizes[anchors, 1]))
        at_wall = np.exp(-layout.wall_gaps / 0.4)
        outwards = unit(layout.from_centre, 0.5)
        log_volumes = np.log(layout.volumes)
        columns = [
            np.exp(-gaps / 0.15),
            np.exp(-gaps / 0.5),
            np.exp(-gaps / 1.5),
            np.exp(-layout.floor_gaps[pairs] / 0.25),
            np.exp(-distances),
            np.exp(-distances / 3),
            shares,
            anchor_shares,
            rise,
            rise * is_over,
            np.tanh(clearances / 0.2),
            np.tanh(anchor_clearances / 0.2),
            np.exp(-np.abs(clearances) / 0.15) * is_over,
            np.exp(-np.abs(anchor_clearances) / 0.15) * is_over,
            layout.resting[pairs],
            layout.resting[swapped],
            np.tanh((log_volumes[rows, None] - log_volumes[anchors]) / 2),
            np.exp(-np.abs(offsets).min(axis=2) / 0.4),
            np.tanh(reach[..., 0] - reach[..., 1]) * elongation,
            np.tanh(reach.max(axis=2)),
            (away * layout.fronts[anchors]).sum(axis=2),
            -(away * layout.fronts[rows, None]).sum(axis=2),
            layout.fronts[rows] @ layout.fronts[anchors].T,
            np.tanh(at_wall[rows] @ at_wall[anchors].T),
            outwards[rows] @ outwards[anchors].T,
            np.tanh((offsets * outwards[anchors]).sum(axis=2)),
        ]
        return np.stack(columns, axis=2, dtype=np.float32)
