"""Write posed frames in the layout of ScanNet's exporter."""

from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from pvcap.errors import PvcapError
from pvcap.io.rgbd.frames import Frame, PosedFrames

_CALIBRATION_FILES = (
    "intrinsic/intrinsic_depth.txt",
    "intrinsic/intrinsic_color.txt",
    "intrinsic/extrinsic_depth.txt",
    "intrinsic/extrinsic_color.txt",
)
_JPEG_QUALITY = 90
_MAX_MILLIMETRES = 65535


def frame_file_names(count: int) -> list[str]:
    """List the files that `write_frames` writes for `count` frames, relative to its folder."""
    names = [name for number in range(count) for name in _files_of_frame(number)]
    return [*_CALIBRATION_FILES, *names] if count else []


def write_frames(folder: str | PathLike[str], frames: PosedFrames) -> None:
    """Write frames as `depth/0.png`, `color/0.jpg`, `pose/0.txt` and so on, with `intrinsic/`.

    Args:
        folder: Where to write. It must have no frames yet.
        frames: Frames that share their cameras.

    Raises:
        PvcapError: If the folder has frames already, or the cameras differ between frames.
    """
    root = Path(folder)
    calibration = _calibration(frames[0])
    if not all(np.allclose(_calibration(frame), calibration) for frame in frames):
        raise PvcapError(f"{frames.path}: its cameras differ between frames, and must be the same")
    subfolders = [root / name for name in ("intrinsic", "depth", "color", "pose")]
    if any(subfolder.exists() for subfolder in subfolders):
        raise PvcapError(f"{root}: holds frames already. Use a new folder.")
    for subfolder in subfolders:
        subfolder.mkdir(parents=True)
    for name, matrix in zip(_CALIBRATION_FILES, calibration, strict=True):
        np.savetxt(root / name, matrix, "%f")
    for number, frame in enumerate(frames):
        depth_file, colour_file, pose_file = (root / name for name in _files_of_frame(number))
        millimetres = np.rint(1000 * frame.read_depth()).clip(0, _MAX_MILLIMETRES)
        Image.fromarray(millimetres.astype(np.uint16)).save(depth_file, compress_level=1)
        if frame.load_colour is not None:
            Image.fromarray(frame.read_colour()).save(colour_file, quality=_JPEG_QUALITY)
        np.savetxt(pose_file, frame.camera_to_world, "%f")


def _files_of_frame(number: int) -> tuple[str, str, str]:
    return f"depth/{number}.png", f"color/{number}.jpg", f"pose/{number}.txt"


def _calibration(frame: Frame) -> np.ndarray:
    """(4, 4, 4) the matrix of each calibration file."""
    matrices = np.tile(np.eye(4), (4, 1, 1))
    matrices[0, :3, :3] = frame.depth_camera.matrix
    matrices[1, :3, :3] = frame.colour_camera.matrix
    matrices[2] = frame.depth_to_colour
    return matrices
