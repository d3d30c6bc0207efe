"""From a scene to a network's input tensors, and from a batch of those to voxels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pvcap.errors import PvcapError
from pvcap.geometry import bounding_box, estimate_normals, voxel_downsample
from pvcap.model.config import ModelConfig
from pvcap.model.ops.sparse import Backend, VoxelGrid, choose_backend
from pvcap.model.ops.sparse.cell_kernels import as_fixed_length
from pvcap.model.ops.sparse.grid import MAX_CELL
from pvcap.model.records import SceneTensors, scene_indices
from pvcap.runtime import jit
from pvcap.scene import Scene

MAX_POINTS = 3_000_000
"""The most points that one forward pass takes of a scene."""

_MID_GREY = 128  # of 255: the colour of a scan that has none


class _RawInput(NamedTuple):
    """An input's channels are `(values + shift) / divisor`."""

    values: np.ndarray
    shift: float = 0
    divisor: float = 1


def prepare_scene(scene: Scene, config: ModelConfig) -> SceneTensors:
    """A scene as tensors on the CPU. Missing normals are estimated, and missing colour is grey.

    Args:
        scene: In metres, with z up.
        config: It gives the voxel size and the inputs.

    Raises:
        PvcapError: If the scene is empty or too large, or lacks multiview features that it needs.
    """
    xyz = np.ascontiguousarray(scene.xyz, np.float32)
    bounds = _checked_bounds(scene.name, xyz, config.voxel)
    low_corner = bounds[:3] - bounds[3:] / 2
    origin = (np.floor(low_corner / config.voxel - 0.5) * config.voxel).astype(xyz.dtype)
    cells = np.empty(xyz.shape, np.int32)
    # (xyz - origin) / voxel, which the integer array truncates to each point's cell.
    _write_columns(cells, 0, xyz, as_fixed_length(-origin), config.voxel)

    features = np.empty((len(xyz), len(config.channels)), np.float32)
    for name in config.inputs:
        raw = _raw_input(name, scene, xyz, config, origin, cells)
        shifts = as_fixed_length(np.full(raw.values.shape[1], raw.shift, np.float32))
        first_column = config.channels.index(name)
        _write_columns(features, first_column, raw.values, shifts, float(raw.divisor))

    return SceneTensors(
        origin=torch.from_numpy(origin),
        xyz=torch.from_numpy(xyz),
        cells=torch.from_numpy(cells),
        features=torch.from_numpy(features),
        object_of_point=torch.from_numpy(scene.objects.rows_of(scene.instance)),
        boxes=torch.tensor(scene.objects.boxes, dtype=torch.float32),
        classes=torch.tensor(scene.objects.classes, dtype=torch.int64),
    )


def _checked_bounds(name: str, xyz: np.ndarray, voxel_size: float) -> np.ndarray:
    """(6,) the centre and sizes of the box round `xyz`, if the model can take those points."""
    if not 0 < len(xyz) <= MAX_POINTS:
        raise PvcapError(f"{name}: has {len(xyz):,} points. The model takes 1 to {MAX_POINTS:,}.")
    with np.errstate(all="ignore"):
        box = bounding_box(xyz)
    if not np.isfinite(box).all():
        raise PvcapError(f"{name}: has points that are NaN or infinite")
    if box[3:].max() / voxel_size > MAX_CELL - 4:
        raise PvcapError(
            f"{name}: is {box[3:].max():,.0f} m across, and the limit is "
            f"{MAX_CELL * voxel_size:,.0f} m. Coordinates must be in metres."
        )
    return box


def _raw_input(
    name: str,
    scene: Scene,
    xyz: np.ndarray,
    config: ModelConfig,
    origin: np.ndarray,
    cells: np.ndarray,
) -> _RawInput:
    if name == "colour":
        rgb = np.full(xyz.shape, _MID_GREY, np.uint8) if scene.rgb is None else scene.rgb
        if config.colours == "unit":
            return _RawInput(rgb, divisor=255)
        return _RawInput(rgb, shift=-127.5, divisor=127.5)
    if name == "multiview":
        features = scene.extras.get(name)
        if features is None or features.shape[1:] != (config.multiview_channels,):
            raise PvcapError(
                f"{scene.name}: this model needs the extra multiview, "
                f"with {config.multiview_channels} channels for each point. If it has a "
                "feature_recipe, pvcap.vision.features.with_features computes them from photos."
            )
        return _RawInput(features.astype(np.float32, copy=False))
    if name == "normal" and config.normals == "estimated":
        # Closer together than half a voxel, points show mostly noise.
        kept, kept_of_point = voxel_downsample(xyz, config.voxel / 2)
        return _RawInput(estimate_normals(xyz.take(kept, axis=0)).take(kept_of_point, axis=0))
    if name == "normal":
        return _RawInput(estimate_normals(xyz) if scene.normal is None else scene.normal)
    if name == "height":
        first_percentile = len(xyz) // 100
        floor = np.partition(xyz[:, 2], first_percentile)[first_percentile]
        # Metres above the floor, less 1.
        return _RawInput(xyz[:, 2:].copy(), shift=-(floor + 1))
    # What remains is `offset`: the position within the voxel, from -1 to 1.
    in_voxels = (xyz - origin) * np.float32(1 / config.voxel)
    return _RawInput(np.subtract(in_voxels, cells, dtype=np.float32), shift=-0.5, divisor=0.5)


@jit.kernel(error_model="numpy")
def _write_columns(
    table: np.ndarray, first_column: int, values: np.ndarray, shifts: Any, divisor: float
) -> None:
    """Write `(values + shifts) / divisor`. NumPy and torch are slow over rows this short."""
    factor = np.float32(1 / divisor)
    first = np.uint32(first_column)
    for row in range(len(table)):
        for column in range(len(shifts)):
            shifted = np.float32(values[row, column]) + shifts[column]
            table[row, first + np.uint32(column)] = shifted * factor


def crop_scene(scene: SceneTensors, max_voxels: int, spot: float) -> tuple[SceneTensors, list[int]]:
    """Cut a scene down to the voxels that are nearest to one of them, on the floor plan.

    Args:
        scene: The scene to cut.
        max_voxels: How many voxels stay. A scene with no more is returned as it is.
        spot: From 0 to 1: which voxel, in their sorted order, is the centre.

    Returns:
        The cut scene, and the old rows of its objects: those that keep half their points.
    """
    objects = torch.arange(len(scene.boxes))
    if len(scene.cells) <= max_voxels:
        return scene, objects.tolist()
    object_of_point = scene.object_of_point.long()
    backend = choose_backend("auto", scene.cells.device)
    grid, voxel_of_point = VoxelGrid.from_cells(
        torch.zeros_like(object_of_point), scene.cells, backend
    )
    if len(grid) <= max_voxels:
        return scene, objects.tolist()

    centre = grid.cells[int(spot * len(grid)), :2]
    squared_distances = (grid.cells[:, :2] - centre).square().sum(1)
    # Sorting twice gives each voxel's rank by distance.
    is_kept = (squared_distances.argsort(stable=True).argsort() < max_voxels)[voxel_of_point]
    points_before = torch.bincount(object_of_point + 1, minlength=len(objects) + 1)[1:]
    points_after = torch.bincount(object_of_point[is_kept] + 1, minlength=len(objects) + 1)[1:]
    kept_objects = objects[2 * points_after >= points_before.clamp(min=1)]
    # One entry more than there are objects, so that the row -1 maps to -1.
    new_rows = torch.full((len(objects) + 1,), -1, dtype=torch.int32)
    new_rows[kept_objects] = torch.arange(len(kept_objects), dtype=torch.int32)
    cropped = SceneTensors(
        origin=scene.origin,
        xyz=scene.xyz[is_kept],
        cells=scene.cells[is_kept],
        features=scene.features[is_kept],
        object_of_point=new_rows[object_of_point[is_kept]],
        boxes=scene.boxes[kept_objects],
        classes=scene.classes[kept_objects],
    )
    return cropped, kept_objects.tolist()


def voxelise(scenes: Sequence[SceneTensors], backend: Backend) -> tuple[VoxelGrid, Tensor, Tensor]:
    """Merge a batch's N points into V voxels.

    Args:
        scenes: The batch.
        backend: The kernels that the grid will use.

    Returns:
        The grid, the (V, channels) mean features of each voxel's points, and each point's voxel.
    """
    cells = [scene.cells for scene in scenes]
    features = _concatenate([scene.features for scene in scenes])
    grid, voxel_of_point = VoxelGrid.from_cells(scene_indices(cells), _concatenate(cells), backend)
    return grid, backend.mean_by(features, voxel_of_point, len(grid)), voxel_of_point


def _concatenate(parts: list[Tensor]) -> Tensor:
    """`torch.cat`, without the copy for a batch of one."""
    return parts[0] if len(parts) == 1 else torch.cat(parts)
