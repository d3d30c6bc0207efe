"""Read posed RGB-D frames as one scan's surface, with its up direction."""

from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError, pluralise
from pvcap.geometry.orientation import find_up_from_cameras
from pvcap.io.datasets import scannet
from pvcap.io.limits import MAX_FUSED_FRAMES
from pvcap.io.rgbd import find_frames, fuse_frames
from pvcap.io.rgbd.agreement import check_agreement
from pvcap.io.rgbd.coverage import distinct_views
from pvcap.io.rgbd.layouts import LOOKS_FOR, refuse_incomplete_capture
from pvcap.io.scans.hints import HintedSurface, ScanHints


def capture_name(path: Path) -> str:
    """Name the frames at `path`. A `transforms.json` takes its folder's."""
    if path.suffix.lower() == ".json":
        path = path.parent
    return path.resolve().name if path.is_dir() else path.stem


def read_fused_frames(path: Path, hints: ScanHints) -> HintedSurface:
    """Fuse the frames that have distinct views, and complete the user's hints from the cameras.

    Args:
        path: The folder or the file of a capture's frames.
        hints: What the user has said. Units apply to the poses and the depths alike.

    Returns:
        The points in the coordinates of the poses, and hints that give both up and units.
    """
    frames = find_frames(path)
    if frames is None:
        refuse_incomplete_capture(path)
        raise PvcapError(
            f"{path}: a folder must be one ScanNet scan, with one *{scannet.MESH}, "
            f"or hold posed RGB-D frames: {LOOKS_FOR}"
        )
    if hints.columns is not None or hints.room_height is not None:
        raise PvcapError(f"{path}: --columns and --room-height do not apply to RGB-D frames")
    scale = hints.scale or 1.0
    to_metres = np.diag([scale, scale, scale, 1])
    rows = distinct_views(to_metres @ frames.poses @ np.linalg.inv(to_metres), MAX_FUSED_FRAMES)
    chosen = frames.take(rows).transformed(to_metres)
    check_agreement(chosen)
    surface = fuse_frames(chosen)
    notes = [f"Fused {len(chosen):,} of its {pluralise(len(frames), 'frame')}.", *surface.notes]

    if hints.up is None:
        assert surface.normal is not None
        try:
            up = find_up_from_cameras(chosen.poses, surface.xyz, surface.normal)
        except PvcapError as error:
            raise PvcapError(f"{path}: {error}") from None
        hints = hints._replace(up=tuple(up.tolist()))
        notes.insert(0, "Its cameras show which way is up (--up can change that).")
    surface = surface._replace(xyz=surface.xyz / scale, notes=notes)
    return HintedSurface(surface, hints._replace(scale=scale))
