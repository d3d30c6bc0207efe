"""A scan's multiview features, computed from its posed RGB-D frames."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from pvcap.errors import PvcapError
from pvcap.io.datasets.multiview import MULTIVIEW_EXTRA
from pvcap.io.rgbd import Frame, PosedFrames, choose_frames, find_frames
from pvcap.io.rgbd.layouts import LOOKS_FOR
from pvcap.io.rgbd.sens import sens_files
from pvcap.scene import Scene
from pvcap.vision.pooling import pool_features
from pvcap.vision.projection import Moments
from pvcap.vision.recipe import FeatureRecipe, PinnedSettings


def with_features(
    scene: Scene, frames: PosedFrames | str | PathLike[str], recipe: FeatureRecipe | None
) -> Scene:
    """Compute a scene's multiview features, as `pvcap-db build --features` does.

    Args:
        scene: As `read_scan` gives it.
        frames: Its frames, in the coordinates of its file. Or the path that was given to
            `read_scan`, or any other that has the frames.
        recipe: A model's `feature_recipe`, or a store's `manifest.features`. With None, which is
            that of a model that needs no photos, `scene` is returned as it is.

    Returns:
        The scene with the extra `multiview`: (N, C) float16, and zeros where no frame sees a point.

    Raises:
        PvcapError: If there are no photos, if they do not show the scene, or if the image model
            cannot be had.
    """
    if recipe is None:
        return scene
    settings = recipe.settings
    frames = _checked_colour(frames) if isinstance(frames, PosedFrames) else find_photos(frames)
    chosen = choose_frames(frames.transformed(scene.transform), settings.max_frames)
    matrix = recipe.matrix

    def reduced_grid(frame: Frame) -> np.ndarray:
        grid = _encode_upright(frame, settings)
        if grid.shape[2] != len(matrix) - 1:
            raise PvcapError(f"{settings.model}: does not fit the features' projection")
        return grid @ matrix[:-1] + matrix[-1]  # which commutes with the pooling, and is smaller

    pooled = pool_features(scene, chosen, reduced_grid, settings.channels)
    return replace(scene, extras={**scene.extras, MULTIVIEW_EXTRA: pooled.features})


def find_photos(scan: str | PathLike[str], other_places: Sequence[Path] = ()) -> PosedFrames:
    """Open a scan's frames. Those of `a/room.ply` are `a/room/`, `a/room.sens`, or in `a/`.

    Args:
        scan: The scan's file or folder.
        other_places: Further folders to look in, before the one that holds the scan's file.

    Raises:
        PvcapError: If it has no frames, or they have no colour images.
    """
    frames = frames_of_scan(Path(scan), other_places)
    if frames is None:
        raise PvcapError(
            f"{scan}: has no photos, and multiview features are computed from them. "
            f"Put its posed RGB-D frames in its folder: {LOOKS_FOR}."
        )
    return _checked_colour(frames)


def frames_of_scan(path: Path, other_places: Sequence[Path] = ()) -> PosedFrames | None:
    """Open a scan's frames as `find_photos` does, but with or without colour. None if it has none.

    Args:
        path: The scan's file or folder.
        other_places: Further folders to look in, before the one that holds the scan's file.
    """
    places = [path, *other_places]
    if path.is_file():
        places = [path, path.with_suffix(""), path.with_suffix(".sens"), *other_places]
        if len(sens_files(path.parent)) <= 1:  # several belong to other scans
            places.append(path.parent)
    for place in places:
        frames = find_frames(place) if place.exists() else None
        if frames is not None:
            return frames
    return None


def patch_moments(frames: PosedFrames, settings: PinnedSettings, count: int) -> Moments:
    """Sample what the image model makes of a scan, to fit a projection to.

    Args:
        frames: The scan's frames, in coordinates with z up.
        settings: The image model.
        count: The most frames to use.
    """
    grids = (_encode_upright(frame, settings) for frame in choose_frames(frames, count))
    moments = (Moments.of(grid.reshape(-1, grid.shape[2])) for grid in grids)
    return sum(moments, start=next(moments))


def _checked_colour(frames: PosedFrames) -> PosedFrames:
    if not frames.has_colour:
        raise PvcapError(
            f"{frames.path}: has depth images and no photos, and multiview features are computed "
            "from photos. Export the colour images too."
        )
    return frames


def _encode_upright(frame: Frame, settings: PinnedSettings) -> np.ndarray:
    """(rows, columns, D) features of a frame whose world has z up.

    Image models learned from upright photos, and a phone stores a portrait one on its side.
    """
    from pvcap.vision.patches import patch_encoder  # on use: it needs torch

    quarter_turns = frame.upright_turns
    upright = np.ascontiguousarray(np.rot90(frame.read_colour(), quarter_turns))
    return np.rot90(patch_encoder(settings).encode(upright), -quarter_turns)
