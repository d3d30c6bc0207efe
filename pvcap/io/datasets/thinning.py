"""Thinning a dense scan to the resolution that networks work at."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pvcap.geometry import sort_by_group, voxel_downsample
from pvcap.io.limits import MAX_POINTS
from pvcap.scene import Scene

_SPACING_GROWTH = 1.15  # from one pass to the next, while too many points are left


@dataclass(frozen=True)
class Thinning:
    """Keeps one point of each object, and one of the background, in each voxel.

    Attributes:
        spacing: A voxel's side, in metres.
        max_points: The voxels grow until a scan has no more points than this.
    """

    spacing: float
    max_points: int = MAX_POINTS

    @property
    def note(self) -> str:
        """What a build tells the user."""
        amount = f"a spacing of {100 * self.spacing:g} cm"
        if self.max_points < MAX_POINTS:
            amount += f", and to at most {self.max_points:,} points each"
        return f"Scans were thinned to {amount}. --spacing 0 keeps every point."

    def apply(self, scene: Scene) -> Scene:
        """Return `scene` with fewer points, in the same order. Its objects keep their boxes."""
        spacing = self.spacing
        scene = _thinned(scene, spacing)
        while len(scene.xyz) > self.max_points:
            spacing *= _SPACING_GROWTH
            scene = _thinned(scene, spacing)
        return scene


DENSE_SCAN_THINNING = Thinning(spacing=0.02, max_points=2_500_000)
"""The default for dense datasets. Networks take 3 million points, and pasted objects need some."""


def _thinned(scene: Scene, spacing: float) -> Scene:
    """Each object is thinned alone, so that a picture does not lose its voxels to the wall."""
    group_of_point = scene.objects.rows_of(scene.instance) + 1  # 0 for the points of no object
    order, group_starts = sort_by_group(group_of_point, len(scene.objects) + 1)
    is_kept = np.zeros(len(scene.xyz), bool)
    for start, end in pairwise(group_starts):
        rows = order[start:end]
        kept_in_group, _ = voxel_downsample(scene.xyz.take(rows, axis=0), spacing)
        is_kept[rows[kept_in_group]] = True
    return scene.with_points(np.flatnonzero(is_kept))
