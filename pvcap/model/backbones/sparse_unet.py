"""SparseUNet: MinkowskiNet as Pointcept builds it, without the last stage up."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from pvcap.model.config import UNetConfig
from pvcap.model.ops.sparse import Conv, Down, Grid, Linear, Norm, Pooling, Up

_MakeNorm = Callable[[int], Norm]


class SparseUNet(nn.Module):
    def __init__(self, inputs: int, config: UNetConfig) -> None:
        super().__init__()
        norm = partial(Norm, eps=1e-3, momentum=config.norm_momentum)
        widths, blocks = (config.stem, *config.widths), config.blocks
        self.width = widths[-1]
        self.stem, self.stem_norm = Conv(inputs, config.stem, config.stem_kernel), norm(config.stem)
        self.encoder = nn.ModuleList(
            _Stage(Down(widths[i], widths[i + 1], 2), 0, blocks[i], norm) for i in range(4)
        )
        self.decoder = nn.ModuleList(
            _Stage(Up(widths[i], widths[i + 1], 2), widths[7 - i], blocks[i], norm)
            for i in range(4, 7)
        )

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        """(voxels, inputs) on `grid` -> (voxels, width) on `grid.pooling(2).coarse`."""
        x = self.stem.activated(x, grid, self.stem_norm)
        skips = []
        for stage in self.encoder:
            pooling = grid.pooling(2)
            skips.append((x, grid))
            x, grid = stage(x, pooling, pooling.coarse), pooling.coarse
        for stage in self.decoder:
            skip, grid = skips.pop()
            x = stage(x, grid.pooling(2), grid, skip)
        return x


class _Stage(nn.Module):
    """A change of resolution, then residual blocks."""

    def __init__(self, resample: Down | Up, skip: int, blocks: int, norm: _MakeNorm) -> None:
        super().__init__()
        width = resample.weight.shape[2]
        self.resample, self.norm = resample, norm(width)
        self.blocks = nn.ModuleList(
            _Block(width if i else width + skip, width, norm) for i in range(blocks)
        )

    def forward(
        self, x: Tensor, pooling: Pooling, grid: Grid, skip: Tensor | None = None
    ) -> Tensor:
        x = self.resample.activated(x, pooling, self.norm)
        if skip is not None:
            x = torch.cat([x, skip], 1)
        for block in self.blocks:
            x = block(x, grid)
        return x


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, norm: _MakeNorm) -> None:
        super().__init__()
        self.conv1, self.norm1 = Conv(inputs, width, 3), norm(width)
        self.conv2, self.norm2 = Conv(width, width, 3), norm(width)
        self.shortcut = nn.Sequential()
        if inputs != width:
            self.shortcut.extend([Linear(inputs, width, bias=False), norm(width)])

    def forward(self, x: Tensor, grid: Grid) -> Tensor:
        y = self.conv1.activated(x, grid, self.norm1)
        return self.conv2.activated(y, grid, self.norm2, self.shortcut(x))
