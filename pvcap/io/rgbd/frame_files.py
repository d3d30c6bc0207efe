"""Frames that are kept as one file for each depth image, colour image and pose."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from pvcap.io.rgbd.calibration import UnusableFrame, checked_pose, read_matrix
from pvcap.io.rgbd.frames import Frame, Rig
from pvcap.io.rgbd.images import read_colour_file, read_depth_file, read_image_size

DEPTH_SUFFIXES = (".png", ".pgm")
"""The suffixes of depth images."""
COLOUR_SUFFIXES = (".jpg", ".jpeg", ".png")
"""The suffixes of colour images."""

_SIZED_IMAGES = 5  # whose commonest size is the camera's, so that an error names the odd one


class FrameFiles(NamedTuple):
    """One frame's files. Each is None if it is missing."""

    name: str
    depth: Path | None
    colour: Path | None
    pose: Path | None


def files_by_name(paths: Iterable[Path], endings: Sequence[str]) -> dict[str, Path]:
    """Index the `paths` that have one of the `endings` by the rest of their names."""
    return {
        path.name[: -len(ending)]: path
        for path in paths
        for ending in endings
        if path.name.lower().endswith(ending) and not path.name.startswith(".")
    }


def match_files(
    depths: dict[str, Path], colours: dict[str, Path], poses: dict[str, Path]
) -> list[FrameFiles]:
    """Join the `depths`, `colours` and `poses` that share a name, with 9 before 10.

    The list is empty if there is no depth image at all.
    """
    if not depths:
        return []
    names = sorted(depths | poses, key=lambda name: (len(name), name))
    return [
        FrameFiles(name, depths.get(name), colours.get(name), poses.get(name)) for name in names
    ]


def image_sizes(files: Sequence[FrameFiles]) -> tuple[tuple[int, int], tuple[int, int] | None]:
    """Read the usual size of the depth images in `files`, and of the colour images if any."""
    depths = [entry.depth for entry in files if entry.depth]
    colours = [entry.colour for entry in files if entry.colour]
    return _usual_size(depths), _usual_size(colours) if colours else None


def frames_of_files(files: Sequence[FrameFiles], rig: Rig) -> list[Frame | UnusableFrame]:
    """Read the poses, and make a frame of each entry.

    Args:
        files: A capture's files. It may have no colour images at all.
        rig: Its cameras.
    """
    return [_frame_of(entry, rig) for entry in files]


def _frame_of(files: FrameFiles, rig: Rig) -> Frame | UnusableFrame:
    name, depth_file, colour_file, pose_file = files
    if depth_file is None:
        return UnusableFrame(name, "no depth image")
    if pose_file is None:
        return UnusableFrame(name, "no pose file")
    pose = checked_pose(pose_file, read_matrix(pose_file, [4]))
    if pose is None:
        return UnusableFrame(name, "a lost pose")
    load_depth = partial(read_depth_file, depth_file, rig.depth_camera)
    load_colour = partial(read_colour_file, colour_file, rig.colour_camera) if colour_file else None
    return rig.frame(name, pose, load_depth, load_colour)


def _usual_size(paths: Sequence[Path]) -> tuple[int, int]:
    return mode(read_image_size(path) for path in paths[:_SIZED_IMAGES])
