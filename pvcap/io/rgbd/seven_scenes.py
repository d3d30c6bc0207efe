"""7-Scenes and 3DMatch: `frame-000000.depth.png`, `.color.png` and `.pose.txt`, in `seq-01/`.

Depth is in millimetres, and a pose is the depth camera's, from the camera to the world. 3DMatch
adds `camera-intrinsics.txt` beside the sequences. ScanNet's C++ exporter names its files alike,
and describes its cameras in `_info.txt`.
"""

from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.io.rgbd import scannet_folders
from pvcap.io.rgbd.calibration import (
    check_frame_count,
    checked_intrinsics,
    collect_frames,
    read_matrix,
)
from pvcap.io.rgbd.frame_files import (
    COLOUR_SUFFIXES,
    DEPTH_SUFFIXES,
    FrameFiles,
    files_by_name,
    frames_of_files,
    image_sizes,
    match_files,
)
from pvcap.io.rgbd.frames import Intrinsics, PosedFrames, Rig

_INTRINSICS_FILE = "camera-intrinsics.txt"

# 7-Scenes has a Kinect's raw images, so its colour is not registered to its depth. Its makers give
# the depth camera's intrinsics alone. The colour camera is a Kinect's nominal one.
_KINECT_DEPTH = Intrinsics(585.0, 585.0, 320.0, 240.0, 640, 480)
_KINECT_COLOUR = Intrinsics(525.0, 525.0, 320.0, 240.0, 640, 480)
_KINECT_BASELINE_METRES = 0.025  # the colour camera is to the right of the depth camera


def find_seven_scenes(folder: Path) -> PosedFrames | None:
    """Open the frames in a sequence's `folder`, or in all the sequences of a scene's, if any."""
    if not folder.is_dir():
        return None
    files = _list_files(folder)
    if not files:
        for sequence in sorted(path for path in folder.glob("seq-*") if path.is_dir()):
            entries = _list_files(sequence)
            files += [entry._replace(name=f"{sequence.name}/{entry.name}") for entry in entries]
    if not files:
        return None
    check_frame_count(folder, len(files))
    rig, notes = _read_rig(files)
    return collect_frames(folder, frames_of_files(files, rig), notes)


def _list_files(folder: Path) -> list[FrameFiles]:
    paths = sorted(folder.glob("frame-*"))
    depths = files_by_name(paths, [".depth" + suffix for suffix in DEPTH_SUFFIXES])
    colours = files_by_name(paths, [".color" + suffix for suffix in COLOUR_SUFFIXES])
    return match_files(depths, colours, files_by_name(paths, [".pose.txt"]))


def _read_rig(files: list[FrameFiles]) -> tuple[Rig, list[str]]:
    """Find the cameras, and say what had to be assumed about them."""
    sequence = next(entry.depth.parent for entry in files if entry.depth)
    depth_size, colour_size = image_sizes(files)
    info = scannet_folders.read_exporter_info(sequence, depth_size, colour_size)
    if info is not None:
        return info, []

    candidates = (sequence / _INTRINSICS_FILE, sequence.resolve().parent / _INTRINSICS_FILE)
    path = next((path for path in candidates if path.is_file()), None)
    notes = []
    if path is not None:
        depth_camera = checked_intrinsics(path, read_matrix(path, [3, 4]), depth_size)
    elif depth_size == (_KINECT_DEPTH.width, _KINECT_DEPTH.height):
        depth_camera = _KINECT_DEPTH
        notes.append(f"It has no {_INTRINSICS_FILE}, so it is taken for 7-Scenes.")
    else:
        raise PvcapError(f"{sequence}: needs {_INTRINSICS_FILE}, with the 3 × 3 camera matrix")

    colour_camera = depth_camera
    depth_to_colour = np.eye(4)
    if depth_camera == _KINECT_DEPTH and colour_size is not None:
        colour_camera = _KINECT_COLOUR
        depth_to_colour[0, 3] = -_KINECT_BASELINE_METRES
        notes.append("Its colour camera is taken for a Kinect's, as in 7-Scenes.")
    colour_camera = colour_camera.resized(*(colour_size or depth_size))
    return Rig(depth_camera, colour_camera, depth_to_colour), notes
