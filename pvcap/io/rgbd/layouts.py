"""Recognise the layout of a folder or a file of posed frames, and open it."""

from os import PathLike
from pathlib import Path

from pvcap.errors import PvcapError, reading
from pvcap.io.rgbd.frames import PosedFrames
from pvcap.io.rgbd.nerfstudio import find_nerfstudio
from pvcap.io.rgbd.scannet_folders import find_scannet_export
from pvcap.io.rgbd.sens import find_sens
from pvcap.io.rgbd.seven_scenes import find_seven_scenes

# Each takes a folder or a file, and returns None if that is not in its layout.
_FINDERS = (find_sens, find_scannet_export, find_seven_scenes, find_nerfstudio)

LOOKS_FOR = "a .sens file, depth/ and pose/, frame-*.depth.png, or transforms.json"
"""What marks each layout, for a message."""


def find_frames(path: str | PathLike[str]) -> PosedFrames | None:
    """Open the posed RGB-D frames of a folder or a file, if it has any.

    Args:
        path: A ScanNet scan's folder with a `.sens` file or exported frames, a `.sens` file, a
            7-Scenes or 3DMatch folder, or nerfstudio's `transforms.json` or its folder.

    Returns:
        The frames in their files' coordinates, or None if the path is none of those.

    Raises:
        PvcapError: If it is one of those, but malformed.
    """
    with reading(path, "readable"):
        for finder in _FINDERS:
            frames = finder(Path(path))
            if frames is not None:
                return frames
    return None


def open_frames(path: str | PathLike[str]) -> PosedFrames:
    """Open the frames at `path` as `find_frames` does, but raise a `PvcapError` if it has none."""
    frames = find_frames(path)
    if frames is None:
        refuse_incomplete_capture(Path(path))
        raise PvcapError(f"{path}: has no posed RGB-D frames. Those need {LOOKS_FOR}.")
    return frames


def refuse_incomplete_capture(folder: Path) -> None:
    """Say what a `folder` in which `find_frames` found nothing lacks, if it has a part of a layout.

    Raises:
        PvcapError: If it has such a part.
    """
    if any(folder.glob("frame-*")) or any(folder.glob("seq-*/frame-*")):
        lacking = "depth images, such as frame-000000.depth.png"
    elif (folder / "pose").is_dir():
        lacking = "depth images, such as depth/0.png"
    elif (folder / "depth").is_dir():
        lacking = "camera poses, such as pose/0.txt or transforms.json"
    else:
        return
    raise PvcapError(f"{folder}: has no {lacking}. pvcap does not estimate them.")
