"""Frames that are kept as one file for each depth image, colour image and pose."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pvcap.io.rgbd.calibration import checked_pose, read_matrix
from pvcap.io.rgbd.frames import Frame, Rig
from pvcap.io.rgbd.images import read_colour_file, read_depth_file, read_image_size

DEPTH_SUFFIXES = (".png", ".pgm")
"""The suffixes of depth images."""
COLOUR_SUFFIXES = (".jpg", ".jpeg", ".png")
"""The suffixes of colour images."""


class FrameFiles(NamedTuple):
    """One frame's files. The colour image and the pose are None if they are missing."""

    name: str
    depth: Path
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
    """Join the `depths`, `colours` and `poses` that share a name, with 9 before 10."""
    names = sorted(depths, key=lambda name: (len(name), name))
    return [FrameFiles(name, depths[name], colours.get(name), poses.get(name)) for name in names]


def image_sizes(files: Sequence[FrameFiles]) -> tuple[tuple[int, int], tuple[int, int] | None]:
    """Read the size of the first depth image in `files`, and of the first colour image if any."""
    colour = next((entry.colour for entry in files if entry.colour), None)
    return read_image_size(files[0].depth), None if colour is None else read_image_size(colour)


def frames_of_files(files: Sequence[FrameFiles], rig: Rig) -> list[Frame | None]:
    """Read the poses, and make a frame of each entry.

    Args:
        files: A capture's files. It may have no colour images at all.
        rig: Its cameras.

    Returns:
        The frames, with None for each whose pose is lost or missing.
    """
    frames: list[Frame | None] = []
    for name, depth, colour, pose_file in files:
        pose = None if pose_file is None else checked_pose(pose_file, read_matrix(pose_file, [4]))
        if pose is None:
            frames.append(None)
            continue
        load_depth = partial(read_depth_file, depth, rig.depth_camera)
        load_colour = partial(read_colour_file, colour, rig.colour_camera) if colour else None
        frames.append(rig.frame(name, pose, load_depth, load_colour))
    return frames
