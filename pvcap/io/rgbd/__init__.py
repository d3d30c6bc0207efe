"""Posed RGB-D frames: reading them, projecting points into them, choosing and fusing them.

A frame here is one depth image and one colour image, with their cameras. A camera looks along +z,
with x to the right and y down, and the centre of its top left pixel is at (0, 0), as in OpenCV.
"""

from pvcap.io.rgbd.coverage import choose_frames
from pvcap.io.rgbd.frames import Frame, Intrinsics, PosedFrames
from pvcap.io.rgbd.fusion import fuse_frames
from pvcap.io.rgbd.layouts import find_frames, open_frames
from pvcap.io.rgbd.projection import Projection, project_points
from pvcap.io.rgbd.scannet_writer import write_frames

__all__ = [
    "Frame",
    "Intrinsics",
    "PosedFrames",
    "Projection",
    "choose_frames",
    "find_frames",
    "fuse_frames",
    "open_frames",
    "project_points",
    "write_frames",
]
