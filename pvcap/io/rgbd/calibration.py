"""Read and check the poses and the intrinsics that come with frames."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError, pluralise, reading
from pvcap.io.limits import MAX_FRAMES, MAX_MATRIX_BYTES
from pvcap.io.rgbd.frames import Frame, Intrinsics, PosedFrames

_MAX_ROTATION_ERROR = 0.02  # in any entry of RᵀR. Trackers let their rotations drift a little.
_MAX_POSITION_METRES = 1e8
_MAX_PRINCIPAL_POINT_OFFSET = 0.15  # from the image's middle, as a fraction of its side
_FIELD_OF_VIEW_DEGREES = (5, 160)  # the least and the most, along either side


class UnusableFrame(NamedTuple):
    """A frame that is left out of its capture."""

    name: str
    """What its layout calls it."""
    fault: str
    """What it has, such as `a lost pose` or `no depth image`."""


def read_matrix(path: Path, sizes: Sequence[int]) -> np.ndarray:
    """Read a square matrix from a text file.

    Args:
        path: The file. Its numbers are separated by white space or commas.
        sizes: The numbers of rows that it may have. One of 4 may lack its last row.
    """
    expected = f"a {' or '.join(f'{size} × {size}' for size in sizes)} matrix"
    with reading(path, expected):
        if path.stat().st_size > MAX_MATRIX_BYTES:
            raise ValueError(f"it has over {MAX_MATRIX_BYTES:,} bytes")
        return parse_matrix(path.read_text("utf-8-sig"), sizes)


def parse_matrix(text: str, sizes: Sequence[int]) -> np.ndarray:
    """Parse `text` as `read_matrix` does, but raise `ValueError` if it is malformed."""
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    words = " ".join(lines).replace(",", " ").split()
    # Older Windows programs write infinity and NaN as -1.#INF and 1.#QNAN.
    numbers = [np.nan if ".#" in word else float(word) for word in words]
    if len(numbers) == 12 and 4 in sizes:
        numbers += [0, 0, 0, 1]
    for size in sizes:
        if len(numbers) == size * size:
            return np.reshape(numbers, (size, size))
    raise ValueError(f"it has {pluralise(len(numbers), 'number')}")


def checked_pose(source: object, matrix: np.ndarray) -> np.ndarray | None:
    """Check a camera's pose.

    Args:
        source: What to name in an error.
        matrix: (4, 4) as its file gives it.

    Returns:
        The (4, 4) float64 pose. None if the tracker had lost the camera, which it marks with
            infinity, NaN or zeros.

    Raises:
        PvcapError: If it is not a rotation and a shift.
    """
    pose = np.array(matrix, np.float64)
    if not np.isfinite(pose).all() or not pose[:3].any():
        return None
    if abs(pose).max() > _MAX_POSITION_METRES:
        raise PvcapError(f"{source}: its pose has numbers past 1e8, so it is probably damaged")
    if abs(pose[3] - [0, 0, 0, 1]).max() > _MAX_ROTATION_ERROR:
        raise PvcapError(f"{source}: its pose's last row is not 0 0 0 1. Is it transposed?")
    rotation = pose[:3, :3]
    error = abs(rotation.T @ rotation - np.eye(3)).max()
    if error > _MAX_ROTATION_ERROR or np.linalg.det(rotation) < 0:
        raise PvcapError(
            f"{source}: its pose scales or mirrors, and should be a rotation and a shift"
        )
    pose[3] = [0, 0, 0, 1]
    return pose


def is_centred(matrix: np.ndarray, size: tuple[int, int]) -> bool:
    """Tell whether a camera `matrix` has its principal point near the middle of that `size`."""
    return bool(abs(matrix[:2, 2] / size - 0.5).max() <= _MAX_PRINCIPAL_POINT_OFFSET)


def checked_intrinsics(source: object, matrix: np.ndarray, size: tuple[int, int]) -> Intrinsics:
    """Make the intrinsics of a camera matrix.

    Args:
        source: What to name in an error.
        matrix: (3, 3) or (4, 4), in pixels.
        size: The width and the height of the images.

    Raises:
        PvcapError: If the matrix cannot be that of such images.
    """
    width, height = size
    focal = matrix.diagonal()[:2]
    degrees = np.degrees(2 * np.arctan2(size, 2 * focal))
    least, most = _FIELD_OF_VIEW_DEGREES
    if not (is_centred(matrix, size) and ((degrees > least) & (degrees < most)).all()):
        raise PvcapError(
            f"{source}: a focal length of ({focal[0]:g}, {focal[1]:g}) and a principal point of "
            f"({matrix[0, 2]:g}, {matrix[1, 2]:g}) do not fit images of {width} × {height}. "
            "Give the intrinsics in pixels, at the images' size."
        )
    fx, fy = focal.tolist()
    cx, cy = matrix[:2, 2].tolist()
    return Intrinsics(fx, fy, cx, cy, width, height)


def check_frame_count(source: object, num_frames: int) -> None:
    """Refuse a capture with over `MAX_FRAMES` frames. `source` is named in the error."""
    if num_frames > MAX_FRAMES:
        raise PvcapError(f"{source}: has {num_frames:,} frames, and the limit is {MAX_FRAMES:,}")


def collect_frames(
    path: Path, frames: Sequence[Frame | UnusableFrame], notes: Sequence[str] = ()
) -> PosedFrames:
    """Gather a capture's usable frames, and note why the others are not.

    Args:
        path: The capture's folder or file.
        frames: Its frames. One without a colour image is left out too, unless none has any.
        notes: Sentences about what was assumed.

    Raises:
        PvcapError: If no frame is usable.
    """
    has_colour = any(isinstance(frame, Frame) and frame.load_colour for frame in frames)
    usable = []
    unusable = []
    for frame in frames:
        if isinstance(frame, UnusableFrame):
            unusable.append(frame)
        elif has_colour and frame.load_colour is None:
            unusable.append(UnusableFrame(frame.name, "no colour image"))
        else:
            usable.append(frame)
    if not frames:
        raise PvcapError(f"{path}: has no frames")
    if not usable:
        raise PvcapError(f"{path}: none of its frames can be used: {_list_faults(unusable)}")
    if unusable:
        left_out = pluralise(len(unusable), "frame")
        notes = [*notes, f"Left out {left_out}: {_list_faults(unusable)}."]
    return PosedFrames(path, tuple(usable), tuple(notes))


def _list_faults(frames: Sequence[UnusableFrame]) -> str:
    """Such as `2 with a lost pose (first 17), 1 with no depth image (first 40)`."""
    names_by_fault = defaultdict(list)
    for name, fault in frames:
        names_by_fault[fault].append(name)
    return ", ".join(
        f"{len(names):,} with {fault} (first {names[0]})" for fault, names in names_by_fault.items()
    )
