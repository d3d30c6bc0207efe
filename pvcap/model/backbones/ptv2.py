"""Point Transformer V2, in the form that its authors recommend (v2m2)."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from pvcap.model.backbones.points import DropPath, Points, max_by, rows_of
from pvcap.model.config import PTv2Config
from pvcap.model.ops.sparse import Grid, Norm, mean_by


def _unit(inputs: int, outputs: int, bias: bool = False) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias), Norm(outputs), nn.ReLU(inplace=True))


def _rising(most: float, blocks: int) -> Iterator[float]:
    return (most * k / max(blocks - 1, 1) for k in range(blocks))


class PTv2(nn.Module):
    """None of its levels has half the input's resolution, so a last grid pooling makes one."""

    def __init__(self, channels: Sequence[str], config: PTv2Config, voxel: float) -> None:
        super().__init__()
        self._channels, self._config, self._voxel = channels, config, voxel
        widths, self.width = config.widths, config.widths[1]
        pairs = list(pairwise(widths))

        def blocks(width: int, count: int, rates: Iterator[float]) -> nn.ModuleList:
            return nn.ModuleList(
                _Block(width, config.group_width, next(rates, 0)) for _ in range(count)
            )

        self.stem = _unit(len(channels), widths[0])
        down, up = (
            _rising(config.drop_path, sum(config.blocks[1:])),
            _rising(config.drop_path, len(pairs)),
        )
        self.encoder = nn.ModuleList(
            blocks(width, count, down if level else iter(()))
            for level, (width, count) in enumerate(zip(widths, config.blocks, strict=True))
        )
        self.pools = nn.ModuleList(_unit(fine, coarse) for fine, coarse in pairs)
        self.unpools = nn.ModuleList(_unit(coarse, fine, bias=True) for fine, coarse in pairs)
        self.skips = nn.ModuleList(_unit(fine, fine, bias=True) for fine, _ in pairs)
        self.decoder = nn.ModuleList(
            _Block(fine, config.group_width, next(up)) for fine, _ in pairs
        )
        self.out = _unit(widths[0], self.width)

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        """(voxels, inputs) on `grid` -> (voxels, width) on `grid.pooling(2).coarse`."""
        config, points = self._config, Points.of(grid, x, self._channels)
        x, skips = self.stem(x), []
        for level, blocks in enumerate(self.encoder):
            near = points.nearest(points, config.neighbours)
            apart = (points.xyz[near] - points.xyz[:, None]) * self._voxel
            first = config.neighbours if level else config.first_neighbours
            for block in blocks.children():
                x = block(x, near[:, :first], apart[:, :first])
            if level < len(self.pools):
                cells = (points.xyz / config.cells[level]).long()
                coarse, parent = Grid.of(points.grid.scene, cells, grid.backend)
                skips.append((x, parent, near, apart))
                x = max_by(self.pools[level](x), parent, len(coarse))
                points = Points(coarse, mean_by(points.xyz, parent, len(coarse)))
        for level, (skip, parent, near, apart) in reversed(list(enumerate(skips))):
            x = rows_of(self.unpools[level](x), parent) + self.skips[level](skip)
            x = self.decoder[level](x, near, apart)
        half = grid.pooling(2)
        return max_by(self.out(x), half.parent, len(half.coarse))


class _Block(nn.Module):
    """Grouped vector attention: each group of channels weighs a point's neighbours its own way."""

    def __init__(self, width: int, group_width: int, drop_path: float) -> None:
        super().__init__()
        groups = width // group_width
        self.before = _unit(width, width)
        self.query, self.key = _unit(width, width, bias=True), _unit(width, width, bias=True)
        self.value = nn.Linear(width, width)
        self.position = nn.Sequential(_unit(3, width, bias=True), nn.Linear(width, width))
        self.weighing = nn.Sequential(_unit(width, groups, bias=True), nn.Linear(groups, groups))
        self.after = nn.Sequential(
            Norm(width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width, False),
            Norm(width),
            DropPath(drop_path),
        )

    def forward(self, x: Tensor, near: Tensor, apart: Tensor) -> Tensor:
        """`near` is (M, K) rows, and `apart` their (M, K, 3) offsets in metres."""
        y = self.before(x)
        bias = self.position(apart.flatten(0, 1)).unflatten(0, near.shape)
        relation = rows_of(self.key(y), near) - self.query(y)[:, None] + bias
        weights = self.weighing(relation.flatten(0, 1)).unflatten(0, near.shape).softmax(1)
        values = (rows_of(self.value(y), near) + bias).unflatten(2, (weights.shape[2], -1))
        return torch.relu(x + self.after((values * weights[..., None]).sum(1).flatten(1)))
