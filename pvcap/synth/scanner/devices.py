"""The kinds of scanner, and how good each is."""

from typing import NamedTuple

from pvcap.synth.spatial import Interval


class ScannerProfile(NamedTuple):
    """A kind of scanner. Each scan draws a value uniformly from each interval.

    Attributes:
        share_of_scans: The fraction of all scans that use this scanner.
        voxel_scale: The voxel size, as a multiple of the requested vertex spacing.
        max_depth: The sensor's range, in metres.
        max_pitch: How far above level a hand-held scanner looks, in radians. None for a scanner on
            a tripod.
        pose_noise: The standard deviation of the error in the camera's x and y for each depth
            image, in metres. The errors in its height and angles are in proportion.
        warp_amplitude: The amplitude of the smooth noise that bends the whole scan, in metres.
        dropout_scale: A factor on each material's `dropout`, which leaves holes in dark and shiny
            surfaces.
        surface_noise: The median amplitude of the ripples along the normals, in metres.
    """

    share_of_scans: float
    voxel_scale: Interval
    max_depth: Interval
    max_pitch: Interval | None
    pose_noise: Interval
    warp_amplitude: Interval
    dropout_scale: Interval
    surface_noise: Interval


SCANNERS = {
    "depth camera": ScannerProfile(
        share_of_scans=0.8,
        voxel_scale=(0.9, 1.15),
        max_depth=(3, 4.5),
        max_pitch=(-0.45, 0.35),
        pose_noise=(0.003, 0.016),
        warp_amplitude=(0.008, 0.065),
        dropout_scale=(0.6, 1.6),
        surface_noise=(0.003, 0.013),
    ),
    "phone": ScannerProfile(
        share_of_scans=0.12,
        voxel_scale=(1.4, 2),
        max_depth=(4, 5),
        max_pitch=(0.2, 0.8),
        pose_noise=(0.004, 0.015),
        warp_amplitude=(0.003, 0.02),
        dropout_scale=(0.1, 0.8),
        surface_noise=(0.001, 0.005),
    ),
    "laser": ScannerProfile(
        share_of_scans=0.08,
        voxel_scale=(0.7, 0.9),
        max_depth=(12, 15),
        max_pitch=None,
        pose_noise=(0, 0.001),
        warp_amplitude=(0, 0.001),
        dropout_scale=(0.1, 0.5),
        surface_noise=(0, 0.001),
    ),
}
"""The scanners, by name."""
