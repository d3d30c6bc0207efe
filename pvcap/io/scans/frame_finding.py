"""Find the transform that takes a file's points to metres, with z up and walls along the axes."""

from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import orientation
from pvcap.geometry.orientation import METRES_PER_UNIT, UniformSample
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.surface import ScanSurface

# Bounds on how many points are sampled from a mesh's faces.
_MIN_MESH_SAMPLES = 100_000
_MAX_MESH_SAMPLES = 500_000
_PRECISION_SAMPLES = 1000  # points that are looked at to find the largest coordinate
_MIN_POINTS_TO_REQUIRE_PRECISION = 1000  # a smaller scan is never refused as too coarse
# The float step is the gap between neighbouring floats at the largest coordinate.
_MAX_FLOAT_STEP_VOXELS = 1.5  # voxels of the `UniformSample`. Coarser coordinates are refused.
_NOTABLE_FLOAT_STEP_METRES = 0.005  # coarser coordinates get a note


class FrameEstimate(NamedTuple):
    """The transform from a file's coordinate frame to a scene's."""

    matrix: np.ndarray | None
    """(4, 4) float64: a rotation, a uniform scale and a shift. None if the file shows no room."""
    notes: list[str]
    """Sentences that tell the user what the matrix does."""


def find_frame(
    surface: ScanSurface,
    hints: ScanHints,
    *,
    align: bool,
    require_room: bool,
    max_offset_metres: float,
) -> FrameEstimate:
    """Estimate whichever of a scan's up direction and units the user has left open, and align it.

    Args:
        surface: The file's points or mesh.
        hints: What the user has said about the file.
        align: Whether also to level the scan, and to turn its walls onto the axes.
        require_room: Whether it is an error if the file shows no room and `hints` give no up.
        max_offset_metres: A scan whose floor's centre is farther from the origin is moved there.
            With infinity, it is neither moved nor refused for coarse coordinates.

    Raises:
        PvcapError: If the up direction or the units are ambiguous, or if the coordinates are too
            coarse to use. The message does not name the file.
    """
    sample = _uniform_sample(surface)
    float_step = _float_step(surface.xyz)
    if (
        max_offset_metres < np.inf
        and float_step > _MAX_FLOAT_STEP_VOXELS * sample.voxel_size
        and len(surface.xyz) > _MIN_POINTS_TO_REQUIRE_PRECISION
    ):
        raise PvcapError(
            f"so far from the origin, its 32-bit coordinates come in steps of {float_step:.2g}. "
            "Export it in double precision, or moved to the origin."
        )

    missing_options = _missing_options(hints)
    up = orientation.find_up(sample, hints.scale) if hints.up is None else np.array(hints.up)
    if up is None:
        if require_room or "--units" not in missing_options:
            raise PvcapError(
                f"it shows no floor to tell which way is up. Pass {' and '.join(missing_options)}."
            )
        return FrameEstimate(matrix=None, notes=["It shows no room."])

    rotation = orientation.rotation_to_z(up)
    tilt = orientation.find_tilt(sample.rotated(rotation)) if align else np.eye(3)
    rotation = tilt @ rotation
    scale = hints.scale or orientation.find_scale(sample.rotated(rotation), hints.room_height)
    notes = [_describe_assumptions(up, scale, missing_options)]
    tilt_cosine = tilt[2, 2]
    if tilt_cosine < 1:
        notes.append(f"Levelled by {np.degrees(np.arccos(tilt_cosine)):.0f}°.")

    yaw = orientation.find_yaw(sample.rotated(rotation)) if align else 0.0
    if yaw:
        rotation = _rotation_about_z(yaw) @ rotation
        notes.append(f"Turned by {np.degrees(yaw):.0f}°, to put the walls along the axes.")

    matrix = np.eye(4)
    matrix[:3, :3] = scale * rotation
    aligned = sample.rotated(rotation)
    low, high = (aligned.robust_bounds() + aligned.origin) * scale
    floor_centre = low + (high - low) * [0.5, 0.5, 0]
    offset_metres = np.linalg.norm(floor_centre)
    if offset_metres > max_offset_metres:
        matrix[:3, 3] = -floor_centre
        notes.append(f"Moved by {offset_metres:,.0f} m, to the origin.")
    if float_step * scale > _NOTABLE_FLOAT_STEP_METRES:
        notes.append(f"Its coordinates come in steps of {100 * float_step * scale:.0f} cm.")
    return FrameEstimate(matrix, notes)


def _uniform_sample(surface: ScanSurface) -> UniformSample:
    """Spread points evenly over a cloud, or over a mesh's faces, however large the faces are."""
    uncoloured = ScanSurface(surface.xyz, faces=surface.faces)
    if uncoloured.faces is None or not uncoloured.area_vectors().any():
        return UniformSample.from_points(surface.xyz)
    num_points = max(_MIN_MESH_SAMPLES, min(len(surface.xyz), _MAX_MESH_SAMPLES))
    return UniformSample.from_points(uncoloured.sample_points(num_points).xyz)


def _float_step(xyz: np.ndarray) -> float:
    """Find the gap between neighbouring floats at the largest coordinate, in the file's units."""
    largest = np.abs(xyz[:: 1 + len(xyz) // _PRECISION_SAMPLES]).max()
    return np.spacing(largest)


def _missing_options(hints: ScanHints) -> list[str]:
    """List the command-line options whose values have to be estimated."""
    options = []
    if not hints.up:
        options.append("--up")
    if hints.scale is None and hints.room_height is None:
        options.append("--units")
    return options


def _describe_assumptions(up: np.ndarray, scale: float, missing_options: list[str]) -> str:
    unit_names = {metres: name for name, metres in METRES_PER_UNIT.items()}
    units = unit_names.get(scale, f"units of {scale:.4g} m")
    remedy = f" ({' and '.join(missing_options)} can change that)" if missing_options else ""
    return f"Taken as {orientation.direction_name(up)} up, in {units}{remedy}."


def _rotation_about_z(radians: float) -> np.ndarray:
    cos = np.cos(radians)
    sin = np.sin(radians)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
