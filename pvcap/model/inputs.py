"""A scene as tensors, and a batch of those as voxels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pvcap.errors import PvcapError
from pvcap.geometry import bounds, estimate_normals, voxel_downsample
from pvcap.model.config import ModelConfig
from pvcap.model.ops.sparse import Backend, Grid, choose_backend
from pvcap.model.ops.sparse.cell_kernels import unrolled
from pvcap.model.ops.sparse.grid import MAX_CELL
from pvcap.runtime import jit
from pvcap.scene import Scene

MAX_POINTS = 3_000_000
COLOUR_GAIN = 4
"""Where a head is shown colour directly, so that its three channels are not lost among the rest."""


class Cloud(NamedTuple):
    """One scene: N points and K objects."""

    origin: Tensor
    """(3,) the low corner of cell (0, 0, 0)."""
    xyz: Tensor
    """(N, 3)."""
    cells: Tensor
    """(N, 3) int32."""
    features: Tensor
    """(N, channels)."""
    owner: Tensor
    """(N,) int32: each point's row among the objects, or -1."""
    boxes: Tensor
    """(K, 6)."""
    classes: Tensor
    """(K,)."""

    def to(self, device: torch.device) -> "Cloud":
        return Cloud(*(tensor.to(device, non_blocking=True) for tensor in self))


def prepare(scene: Scene, config: ModelConfig) -> Cloud:
    """Missing normals are estimated, and missing colour is mid-grey."""
    xyz = np.ascontiguousarray(scene.xyz, np.float32)
    if not 0 < len(xyz) <= MAX_POINTS:
        raise PvcapError(
            f"{scene.name}: has {len(xyz):,} points. The model takes 1 to {MAX_POINTS:,}."
        )
    with np.errstate(all="ignore"):
        box = bounds(xyz)
    if not np.isfinite(box).all():
        raise PvcapError(f"{scene.name}: has points that are NaN or infinite")
    if box[3:].max() / config.voxel > MAX_CELL - 4:
        raise PvcapError(
            f"{scene.name}: is {box[3:].max():,.0f} m across, and the limit is "
            f"{MAX_CELL * config.voxel:,.0f} m. Coordinates must be in metres."
        )
    origin = (np.floor((box[:3] - box[3:] / 2) / config.voxel - 0.5) * config.voxel).astype(
        xyz.dtype
    )
    cells = np.empty(xyz.shape, np.int32)
    _put(cells, 0, xyz, unrolled(-origin), config.voxel)
    features = np.empty((len(xyz), len(config.channels)), np.float32)
    for name in config.inputs:
        values, shift, unit = _input(name, scene, xyz, config, origin, cells)
        shifts = unrolled(np.full(values.shape[1], shift, np.float32))
        _put(features, config.channels.index(name), values, shifts, float(unit))
    objects = scene.objects
    return Cloud(
        torch.from_numpy(origin),
        torch.from_numpy(xyz),
        torch.from_numpy(cells),
        torch.from_numpy(features),
        torch.from_numpy(objects.rows_of(scene.instance)),
        torch.tensor(objects.boxes, dtype=torch.float32),
        torch.tensor(objects.classes, dtype=torch.int64),
    )


def _input(
    name: str,
    scene: Scene,
    xyz: np.ndarray,
    config: ModelConfig,
    origin: np.ndarray,
    cells: np.ndarray,
) -> tuple[np.ndarray, float, float]:
    """Its values, what to add to them, and what then to divide by."""
    if name == "colour":
        rgb = np.full(xyz.shape, 128, np.uint8) if scene.rgb is None else scene.rgb
        return (rgb, 0, 255) if config.colours == "unit" else (rgb, -127.5, 127.5)
    if name == "multiview":
        features = scene.extras.get(name)
        if features is None or features.shape[1:] != (config.multiview_channels,):
            raise PvcapError(
                f"{scene.name}: this model needs the extra multiview, "
                f"with {config.multiview_channels} channels for each point"
            )
        return features.astype(np.float32, copy=False), 0, 1
    if name == "normal" and config.normals == "estimated":
        rows, places = voxel_downsample(
            xyz, config.voxel / 2
        )  # closer than that, points show mostly noise
        return estimate_normals(xyz.take(rows, axis=0)).take(places, axis=0), 0, 1
    if name == "normal":
        return estimate_normals(xyz) if scene.normal is None else scene.normal, 0, 1
    if name == "height":
        lowest = np.partition(xyz[:, 2], len(xyz) // 100)[len(xyz) // 100]
        return xyz[:, 2:].copy(), -(lowest + 1), 1
    position = (xyz - origin) * np.float32(1 / config.voxel)
    return np.subtract(position, cells, dtype=np.float32), -0.5, 0.5


@jit.kernel(error_model="numpy")
def _put(table: np.ndarray, first: int, values: np.ndarray, shift: Any, unit: float) -> None:
    """Into the columns from `first`. NumPy and torch are slow over rows as short as these."""
    times, at = np.float32(1 / unit), np.uint32(first)
    for row in range(len(table)):
        for column in range(len(shift)):
            shifted = np.float32(values[row, column]) + shift[column]
            table[row, at + np.uint32(column)] = shifted * times


def cropped(cloud: Cloud, most: int, spot: float) -> tuple[Cloud, list[int]]:
    """The `most` voxels nearest, on the floor plan, to the one at `spot` between 0 and 1.

    Also returns the rows of the objects that stay: those that keep half their points.
    """
    objects = torch.arange(len(cloud.boxes))
    if len(cloud.cells) <= most:
        return cloud, objects.tolist()
    backend = choose_backend("auto", cloud.cells.device)
    grid, voxel = Grid.of(torch.zeros_like(cloud.owner).long(), cloud.cells, backend)
    if len(grid) <= most:
        return cloud, objects.tolist()
    apart = (grid.cells[:, :2] - grid.cells[int(spot * len(grid)), :2]).square().sum(1)
    kept = (apart.argsort(stable=True).argsort() < most)[voxel]
    owner = cloud.owner.long()
    before, after = (
        torch.bincount(own + 1, minlength=len(objects) + 1)[1:] for own in (owner, owner[kept])
    )
    rows = objects[2 * after >= before.clamp(min=1)]
    renumbered = torch.full((len(objects) + 1,), -1, dtype=torch.int32)
    renumbered[rows] = torch.arange(len(rows), dtype=torch.int32)
    points = cloud.xyz[kept], cloud.cells[kept], cloud.features[kept], renumbered[owner[kept]]
    return Cloud(cloud.origin, *points, cloud.boxes[rows], cloud.classes[rows]), rows.tolist()


def middles(scenes: Sequence[Tensor]) -> Tensor:
    """(B, 3): for each scene's points, the middle of their floor plan at their lowest height."""
    low, high = (
        torch.stack(ends) for ends in zip(*(s.aminmax(dim=0) for s in scenes), strict=True)
    )
    return low + (high - low) * low.new_tensor([0.5, 0.5, 0])


def scene_of_each(rows: Sequence[Tensor]) -> Tensor:
    """For the concatenation of one tensor per scene, each row's scene."""
    return _joined([torch.full((len(own),), k, device=own.device) for k, own in enumerate(rows)])


def voxelise(clouds: Sequence[Cloud], backend: Backend) -> tuple[Grid, Tensor, Tensor]:
    """The batch's grid, the mean features of each voxel's points, and each point's voxel."""
    cells, features = [cloud.cells for cloud in clouds], [cloud.features for cloud in clouds]
    grid, voxel = Grid.of(scene_of_each(cells), _joined(cells), backend)
    return grid, backend.mean_by(_joined(features), voxel, len(grid)), voxel


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
