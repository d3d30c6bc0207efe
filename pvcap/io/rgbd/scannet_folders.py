"""ScanNet's exported frames: `color/0.jpg`, `depth/0.png`, `pose/0.txt` and `intrinsic/`.

Depth is in millimetres, and a pose is from the depth camera to the world, or all minus infinity
where tracking was lost. The depth camera's extrinsic matrix leads to the colour camera's frame.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError, reading
from pvcap.io.limits import MAX_MATRIX_BYTES
from pvcap.io.rgbd.calibration import (
    check_frame_count,
    checked_intrinsics,
    checked_pose,
    collect_frames,
    is_centred,
    parse_matrix,
    read_matrix,
)
from pvcap.io.rgbd.frame_files import (
    COLOUR_SUFFIXES,
    DEPTH_SUFFIXES,
    files_by_name,
    frames_of_files,
    image_sizes,
    match_files,
)
from pvcap.io.rgbd.frames import Intrinsics, PosedFrames, Rig

_EXPORTER_INFO_FILES = ("_info.txt", "info.txt")
_RECORDED_SIZES = ((640, 480), (1296, 968))  # the widths and heights of ScanNet's own images

Size = tuple[int, int]
"""An image's width and height."""


class CameraCalibration(NamedTuple):
    """One camera, as ScanNet describes it."""

    source: object
    """What to name in an error."""
    intrinsic: np.ndarray
    """(3, 3) or (4, 4) camera matrix."""
    extrinsic: np.ndarray
    """(4, 4) from the camera's frame to the rig's, which as a rule is the colour camera's."""
    size: Size
    """The size of its images."""

    def intrinsics(self) -> Intrinsics:
        """Check the camera matrix. The exporter can shrink images, and leaves it as it was."""
        fitting = (
            size for size in (self.size, *_RECORDED_SIZES) if is_centred(self.intrinsic, size)
        )
        recorded_size = next(fitting, self.size)
        return checked_intrinsics(self.source, self.intrinsic, recorded_size).resized(*self.size)

    def to_rig(self) -> np.ndarray:
        """Check the extrinsic matrix. One that was never filled in stands for the identity."""
        extrinsic = checked_pose(self.source, self.extrinsic)
        return np.eye(4) if extrinsic is None else extrinsic


def make_rig(
    source: object, depth: CameraCalibration, colour: CameraCalibration, depth_shift: float = 1000
) -> Rig:
    """Join two cameras.

    Args:
        source: What to name in an error.
        depth: The depth camera.
        colour: The colour camera.
        depth_shift: The depth image's units in one metre.
    """
    if not 0 < depth_shift < np.inf:
        raise PvcapError(f"{source}: its depth shift is {depth_shift:g}, and should be positive")
    depth_to_colour = np.linalg.inv(colour.to_rig()) @ depth.to_rig()
    return Rig(depth.intrinsics(), colour.intrinsics(), depth_to_colour, 1 / depth_shift)


def find_scannet_export(folder: Path) -> PosedFrames | None:
    """Open the frames that were exported to `folder`, if it has any."""
    if not (folder / "pose").is_dir():
        return None
    files = match_files(
        files_by_name(folder.glob("depth/*"), DEPTH_SUFFIXES),
        files_by_name(folder.glob("color/*"), COLOUR_SUFFIXES),
        files_by_name(folder.glob("pose/*"), [".txt"]),
    )
    if not files:
        return None
    check_frame_count(folder, len(files))
    depth_size, colour_size = image_sizes(files)
    depth = _read_calibration(folder, "depth", depth_size)
    colour = depth if colour_size is None else _read_calibration(folder, "color", colour_size)
    return collect_frames(folder, frames_of_files(files, make_rig(folder, depth, colour)))


def read_exporter_info(folder: Path, depth_size: Size, colour_size: Size | None) -> Rig | None:
    """Read the cameras from the `_info.txt` of ScanNet's C++ exporter, if there is one.

    Args:
        folder: The folder of the frames.
        depth_size: The size of the depth images.
        colour_size: The size of the colour images, or None if there are none.
    """
    for path in (folder / name for name in _EXPORTER_INFO_FILES):
        if not path.is_file() or path.stat().st_size > MAX_MATRIX_BYTES:
            continue
        with reading(path, "a description of cameras"):
            pairs = (line.partition("=") for line in path.read_text("utf-8-sig").splitlines())
            fields = {key.strip(): value for key, _, value in pairs}
            if "m_depthShift" not in fields:
                continue
            depth = _calibration_in(path, fields, "Depth", depth_size)
            colour = _calibration_in(path, fields, "Color", colour_size) if colour_size else depth
            return make_rig(path, depth, colour, float(fields["m_depthShift"]))
    return None


def _calibration_in(
    path: Path, fields: Mapping[str, str], camera: str, size: Size
) -> CameraCalibration:
    intrinsic = parse_matrix(fields[f"m_calibration{camera}Intrinsic"], [4])
    extrinsic = parse_matrix(fields[f"m_calibration{camera}Extrinsic"], [4])
    return CameraCalibration(path, intrinsic, extrinsic, size)


def _read_calibration(folder: Path, camera: str, size: Size) -> CameraCalibration:
    """The second name is that of the benchmark's `scannet_frames_25k`."""
    names = (f"intrinsic/intrinsic_{camera}.txt", f"intrinsics_{camera}.txt")
    path = next((folder / name for name in names if (folder / name).is_file()), None)
    if path is None:
        raise PvcapError(f"{folder}: needs {names[0]}. Export it with --export_intrinsics.")
    extrinsic_path = folder / "intrinsic" / f"extrinsic_{camera}.txt"
    extrinsic = read_matrix(extrinsic_path, [4]) if extrinsic_path.is_file() else np.eye(4)
    return CameraCalibration(path, read_matrix(path, [3, 4]), extrinsic, size)
