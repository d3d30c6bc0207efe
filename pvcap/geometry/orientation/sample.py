"""The evenly spaced points and normals from which a scan's orientation is estimated."""

from dataclasses import dataclass

import numpy as np

from pvcap.geometry import estimate_normals, voxel_downsample

ROBUST_MIN_MAX_PERCENTILES = (0.5, 99.5)
"""The percentiles that stand for a scan's minimum and maximum, so that outliers do not count."""

_MAX_INPUT_POINTS = 500_000  # a larger cloud is thinned first
_VOXELS_ALONG_SHORTEST_SIDE = 40
_MAX_VOXELS_ALONG_LONGEST_SIDE = 2000
_TYPICAL_VOXEL_METRES = 0.06  # what a voxel's side is taken to be, while the units are unknown
# Bounds on |z| of the unit normal of a horizontal surface, and of a vertical one.
_MIN_HORIZONTAL_NORMAL_Z = 0.9
_MAX_VERTICAL_NORMAL_Z = 0.3


@dataclass(frozen=True, eq=False)
class UniformSample:
    """A scan downsampled to one point in each voxel, so that its points stand for equal areas."""

    xyz: np.ndarray
    """(N, 3) float64: positions relative to `origin`, in the file's units."""
    normal: np.ndarray
    """(N, 3) unit normals, each of which may face either way."""
    origin: np.ndarray
    """(3,) float64: the offset that was subtracted from the file's coordinates."""
    voxel_size: float
    """The side of a voxel, in the file's units."""

    @classmethod
    def from_points(cls, xyz: np.ndarray) -> "UniformSample":
        """Downsample a point cloud, and estimate its normals.

        Args:
            xyz: (N, 3) positions, in any units.
        """
        xyz = xyz[:: 1 + len(xyz) // _MAX_INPUT_POINTS].astype(np.float64)
        low, high = np.percentile(xyz, ROBUST_MIN_MAX_PERCENTILES, axis=0)
        extent = high - low
        voxel_size = max(
            extent.min() / _VOXELS_ALONG_SHORTEST_SIDE,
            extent.max() / _MAX_VOXELS_ALONG_LONGEST_SIDE,
        )
        voxel_size = voxel_size or 1.0
        xyz = (xyz - low).clip(-extent - voxel_size, 2 * extent + voxel_size)
        kept_rows, _ = voxel_downsample(xyz, voxel_size)
        xyz = xyz[kept_rows]
        # Normal estimation expects metres, and the units are not known yet.
        roughly_metres = xyz * (_TYPICAL_VOXEL_METRES / voxel_size)
        normal = estimate_normals(roughly_metres.astype(np.float32))
        return cls(xyz, normal, origin=low, voxel_size=voxel_size)

    def rotated(self, rotation: np.ndarray) -> "UniformSample":
        """Rotate the points, the normals and the origin.

        Args:
            rotation: (3, 3) matrix whose rows are the new axes.
        """
        return UniformSample(
            xyz=self.xyz @ rotation.T,
            normal=self.normal @ rotation.T,
            origin=rotation @ self.origin,
            voxel_size=self.voxel_size,
        )

    def select(self, is_kept: np.ndarray) -> "UniformSample":
        """Keep only the points for which the (N,) bool `is_kept` is true."""
        return UniformSample(self.xyz[is_kept], self.normal[is_kept], self.origin, self.voxel_size)

    def robust_bounds(self) -> np.ndarray:
        """Compute the (2, 3) low and high corners of `xyz`, ignoring outliers."""
        return np.percentile(self.xyz, ROBUST_MIN_MAX_PERCENTILES, axis=0)

    def horizontal_mask(self) -> np.ndarray:
        """Compute the (N,) mask of points on horizontal surfaces, taking z as up."""
        return abs(self.normal[:, 2]) > _MIN_HORIZONTAL_NORMAL_Z

    def vertical_mask(self) -> np.ndarray:
        """Compute the (N,) mask of points on vertical surfaces, taking z as up."""
        return abs(self.normal[:, 2]) < _MAX_VERTICAL_NORMAL_Z
