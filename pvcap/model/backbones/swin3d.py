"""Swin3D, as it is set up for detection: four halvings, and three steps back up."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, nn

from pvcap.model.backbones.points import DropPath, Points, rows_of
from pvcap.model.config import Swin3DConfig
from pvcap.model.ops.attention.windows import Windows, attend, table_sizes
from pvcap.model.ops.sparse import Conv, Grid, Norm, mean_by

_POOLED, _INTERPOLATED = 16, 3  # neighbours, on the way down and up
_UP_DROP_PATH = 0.1


class _Level:
    """The voxels of one resolution, each with the signal of one input voxel in it."""

    def __init__(self, points: Points, looks: Tensor, stride: int, window: int) -> None:
        """`looks` is (M, …) colour and normal."""
        self.points, self._looks, self._stride, self._window = points, looks, stride, window

    @cached_property
    def plain(self) -> Windows:
        return self._windows(0)

    @cached_property
    def shifted(self) -> Windows:
        return self._windows(self._window // 2)

    def _windows(self, shift: int) -> Windows:
        grid, xyz = self.points
        return Windows.of(grid, xyz / self._stride, self._looks, self._window, shift)

    def coarser(self, window: int) -> "_Level":
        """Each coarse voxel keeps the signal that is nearest the mean of its children's."""
        (grid, xyz), half = self.points, self.points.grid.pooling(2)
        signal, size = torch.cat([xyz / self._stride, self._looks], 1), len(half.coarse)
        apart = (signal - mean_by(signal, half.parent, size)[half.parent]).square().sum(1)
        # Two children are always equally far from their mean. Rounding must not choose.
        ranks = (apart * 64 + 0.37).long() * len(grid) + torch.arange(len(grid), device=xyz.device)
        rows = ranks.new_zeros(size).scatter_reduce(
            0, half.parent, ranks, "amin", include_self=False
        ) % len(grid)
        return _Level(Points(half.coarse, xyz[rows]), self._looks[rows], 2 * self._stride, window)


class Swin3D(nn.Module):
    def __init__(self, channels: Sequence[str], config: Swin3DConfig) -> None:
        super().__init__()
        self._channels, self._windows = channels, config.windows
        self._looks = [k for k, name in enumerate(channels) if name in ("colour", "normal")]
        widths, self.width = config.widths, config.widths[1]
        pairs, total = list(pairwise(widths)), sum(config.blocks)
        rates = (config.drop_path * k / max(total - 1, 1) for k in range(total))

        def block(level: int, rate: float) -> _Block:
            rows = sum(table_sizes(config.windows[level], len(self._looks)))
            return _Block(widths[level], config.heads[level], rows, rate)

        def projection(inputs: int, outputs: int, bias: bool = True) -> nn.Sequential:
            return nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, outputs, bias))

        self.stem, self.stem_norm = Conv(len(channels), widths[0], 3), Norm(widths[0])
        self.encoder = nn.ModuleList(
            nn.ModuleList(block(level, next(rates)) for _ in range(count))
            for level, count in enumerate(config.blocks)
        )
        self.down = nn.ModuleList(projection(fine, coarse, bias=False) for fine, coarse in pairs)
        self.up = nn.ModuleList(projection(coarse, fine) for fine, coarse in pairs[1:])
        self.skips = nn.ModuleList(projection(fine, fine) for fine, _ in pairs[1:])
        self.decoder = nn.ModuleList(
            block(level, min(_UP_DROP_PATH, config.drop_path)) for level in range(1, len(pairs))
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        """(voxels, inputs) on `grid` -> (voxels, width) on `grid.pooling(2).coarse`."""
        level = _Level(
            Points.of(grid, x, self._channels), x[:, self._looks].float(), 1, self._windows[0]
        )
        x, skips = self.stem_norm(self.stem(x, grid)).relu_(), []
        for number, blocks in enumerate(self.encoder):
            for k, block in enumerate(blocks.children()):
                x = block(x, level.shifted if k % 2 else level.plain)
            if number < len(self.down):
                skips.append((x, level))
                fine, level = level, level.coarser(self._windows[number + 1])
                x = _greatest(self.down[number](x), fine.points.nearest(level.points, _POOLED))
        for number, (skip, fine) in reversed(list(enumerate(skips[1:]))):
            near = level.points.nearest(fine.points, _INTERPOLATED)
            weights = 1 / ((level.points.xyz[near] - fine.points.xyz[:, None]).norm(dim=2) + 1e-8)
            x = (
                rows_of(self.up[number](x), near) * (weights / weights.sum(1, True))[..., None]
            ).sum(1)
            x, level = self.decoder[number](x + self.skips[number](skip), fine.plain), fine
        return x


def _greatest(x: Tensor, near: Tensor) -> Tensor:
    """Each channel's maximum over the rows `near`, without keeping them all for the gradient."""
    with torch.no_grad():
        best = near.gather(1, rows_of(x, near).max(1).indices)
    return x.gather(0, best)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, rows: int, drop_path: float) -> None:
        super().__init__()
        self._heads, self.drop = heads, DropPath(drop_path)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.tables = nn.Parameter(nn.init.trunc_normal_(torch.empty(rows, 3 * width), std=0.02))
        """For each step of difference in each part of the signal: a query's, key's and value's."""
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, windows: Windows) -> Tensor:
        x = x + self.drop(self.out(attend(self.qkv(x), self.tables, windows, self._heads)))
        return x + self.drop(self.mlp(x))
