"""SparseUNet: MinkowskiNet as Pointcept builds it, without the last stage up."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pvcap.model.backbones.interface import BackboneConfig, InputSpec, VoxelBackbone
from pvcap.model.ops.sparse import (
    BatchNorm,
    Linear,
    Pooling,
    StridedConv,
    SubmanifoldConv,
    TransposedConv,
    VoxelGrid,
)

_PerStage = Annotated[tuple[PositiveInt, ...], Field(min_length=7, max_length=7)]
_NormFactory = Callable[[int], BatchNorm]


class SparseUNetConfig(BackboneConfig):
    """SparseUNet's settings. The defaults are the widest of PVCap's table 8."""

    kind: str = "sparseunet"
    stem: PositiveInt = 32
    """The width of the first convolution."""
    stem_kernel: Literal[3, 5, 7, 9] = 5
    """The side of its kernel, in voxels."""
    widths: _PerStage = (48, 96, 192, 384, 384, 192, 96)
    """The width of each stage: four down, then three up."""
    blocks: _PerStage = (2, 3, 4, 6, 2, 2, 2)
    """The residual blocks in each stage."""
    norm_momentum: float = Field(default=0.01, gt=0, le=1)
    """How quickly the batch norms' running statistics follow the batches."""


class SparseUNet(VoxelBackbone):
    """A U-Net of sparse convolutions, with four halvings and three steps back up.

    Args:
        config: Its widths and depths.
        inputs: The input's channels.
    """

    config_class = SparseUNetConfig

    def __init__(self, config: SparseUNetConfig, inputs: InputSpec) -> None:
        super().__init__(config, inputs)
        make_norm = partial(BatchNorm, eps=1e-3, momentum=config.norm_momentum)
        widths = (config.stem, *config.widths)
        self.width = widths[-1]
        self.stem = SubmanifoldConv(len(inputs.channels), config.stem, config.stem_kernel)
        self.stem_norm = make_norm(config.stem)
        self.encoder = nn.ModuleList()
        for stage in range(4):
            down = StridedConv(widths[stage], widths[stage + 1], 2)
            self.encoder.append(
                _UNetStage(down, skip_width=0, num_blocks=config.blocks[stage], make_norm=make_norm)
            )
        self.decoder = nn.ModuleList()
        for stage in range(4, 7):
            up = TransposedConv(widths[stage], widths[stage + 1], 2)
            skip_width = widths[7 - stage]  # of the encoder's features at this resolution
            self.decoder.append(_UNetStage(up, skip_width, config.blocks[stage], make_norm))

    def forward(self, features: Tensor, grid: VoxelGrid) -> Tensor:
        """From (V, channels) `features` on `grid` to features at half its resolution."""
        features = self.stem.with_norm_relu(features, grid, self.stem_norm)
        skips = []
        for stage in self.encoder:
            skips.append((features, grid))
            pooling = grid.pooling(2)
            grid = pooling.coarse
            features = stage(features, pooling, grid)
        for stage in self.decoder:
            skip, grid = skips.pop()
            features = stage(features, grid.pooling(2), grid, skip)
        return features.float()  # a back end may have kept them in half precision


class _UNetStage(nn.Module):
    """A change of resolution, then residual blocks."""

    def __init__(
        self,
        resample: StridedConv | TransposedConv,
        skip_width: int,
        num_blocks: int,
        make_norm: _NormFactory,
    ) -> None:
        super().__init__()
        width = resample.weight.shape[2]  # the weight is (offsets, in, out)
        self.resample = resample
        self.norm = make_norm(width)
        in_widths = [width + skip_width] + [width] * (num_blocks - 1)
        self.blocks = nn.ModuleList(
            _ResidualBlock(in_width, width, make_norm) for in_width in in_widths
        )

    def forward(
        self, features: Tensor, pooling: Pooling, output_grid: VoxelGrid, skip: Tensor | None = None
    ) -> Tensor:
        features = self.resample.with_norm_relu(features, pooling, self.norm)
        if skip is not None:
            features = torch.cat([features, skip], 1)
        for block in self.blocks:
            features = block(features, output_grid)
        return features


class _ResidualBlock(nn.Module):
    def __init__(self, in_width: int, width: int, make_norm: _NormFactory) -> None:
        super().__init__()
        self.conv1 = SubmanifoldConv(in_width, width, 3)
        self.norm1 = make_norm(width)
        self.conv2 = SubmanifoldConv(width, width, 3)
        self.norm2 = make_norm(width)
        self.shortcut = nn.Sequential()
        if in_width != width:
            self.shortcut.extend([Linear(in_width, width, bias=False), make_norm(width)])

    def forward(self, features: Tensor, grid: VoxelGrid) -> Tensor:
        hidden = self.conv1.with_norm_relu(features, grid, self.norm1)
        return self.conv2.with_norm_relu(hidden, grid, self.norm2, self.shortcut(features))
