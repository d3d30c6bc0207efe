"""Swin3D (Yang et al., 2023), as it is set up for detection: four halvings, and three steps up.

A voxel's signals are the colour and the normal among its inputs. A level's stride is the side of
its voxels, in input voxels.
"""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from pvcap.model.backbones.interface import BackboneConfig, InputSpec, VoxelBackbone
from pvcap.model.backbones.point_layers import DropPath, VoxelPoints, drop_path_rates
from pvcap.model.ops.attention.windows import Windows, table_sizes, window_attention
from pvcap.model.ops.points import gather_rows, inverse_distance_mean
from pvcap.model.ops.sparse import BatchNorm, SubmanifoldConv, VoxelGrid, mean_by

_POOLING_NEIGHBOURS = 16  # the finer voxels whose maximum a coarser one takes
_INTERPOLATION_NEIGHBOURS = 3  # the coarser voxels whose mean a finer one takes
_DECODER_DROP_PATH = 0.1  # the most stochastic depth that a decoder block gets


class Swin3DConfig(BackboneConfig):
    """Swin3D's settings. Levels run from the finest. The defaults are Swin3D-S."""

    kind: str = "swin3d"
    widths: tuple[PositiveInt, ...] = Field(default=(48, 96, 192, 384, 384), min_length=2)
    """The width of each level."""
    heads: tuple[PositiveInt, ...] = (6, 6, 12, 24, 24)
    """The attention heads in each level."""
    blocks: tuple[PositiveInt, ...] = (2, 4, 9, 4, 4)
    """The attention blocks in each level's encoder."""
    windows: tuple[Annotated[int, Field(ge=2, le=11)], ...] = (5, 7, 7, 7, 7)
    """The side of each level's windows, in its own voxels."""
    drop_path: float = Field(default=0.3, ge=0, lt=1)
    """The stochastic depth rate of the deepest block."""

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if not len(self.widths) == len(self.heads) == len(self.blocks) == len(self.windows):
            raise ValueError("give as many heads, blocks and windows as widths")
        if any(width % heads for width, heads in zip(self.widths, self.heads, strict=True)):
            raise ValueError("each width must be a multiple of its number of heads")
        return self


class Swin3D(VoxelBackbone):
    """Attention in shifted windows, biased by differences in position, colour and normal.

    Args:
        config: Its widths and depths.
        inputs: The input's channels.
    """

    config_class = Swin3DConfig

    def __init__(self, config: Swin3DConfig, inputs: InputSpec) -> None:
        super().__init__(config, inputs)
        self._signal_columns = [
            column for column, name in enumerate(inputs.channels) if name in ("colour", "normal")
        ]
        widths = config.widths
        self.width = widths[1]
        steps = list(pairwise(widths))
        rates = drop_path_rates(config.drop_path, sum(config.blocks))

        def make_block(level: int, drop_path: float) -> _SwinBlock:
            table_rows = sum(table_sizes(config.windows[level], len(self._signal_columns)))
            return _SwinBlock(widths[level], config.heads[level], table_rows, drop_path)

        self.stem = SubmanifoldConv(len(inputs.channels), widths[0], 3)
        self.stem_norm = BatchNorm(widths[0])
        self.encoder = nn.ModuleList(
            nn.ModuleList(make_block(level, next(rates)) for _ in range(num_blocks))
            for level, num_blocks in enumerate(config.blocks)
        )
        self.down = nn.ModuleList(_projection(fine, coarse, bias=False) for fine, coarse in steps)
        self.up = nn.ModuleList(_projection(coarse, fine) for fine, coarse in steps[1:])
        self.skips = nn.ModuleList(_projection(fine, fine) for fine, _ in steps[1:])
        decoder_rate = min(_DECODER_DROP_PATH, config.drop_path)
        self.decoder = nn.ModuleList(
            make_block(level, decoder_rate) for level in range(1, len(steps))
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, features: Tensor, grid: VoxelGrid) -> Tensor:
        """From (V, channels) `features` on `grid` to features at half its resolution."""
        points = VoxelPoints.of(grid, features, self.inputs.channels)
        signals = features[:, self._signal_columns].float()
        level = _SwinLevel(points, signals, window_size=self.config.windows[0])
        features = self.stem_norm(self.stem(features, grid).float()).relu_()
        skips = []
        for depth, blocks in enumerate(self.encoder):
            for index, block in enumerate(blocks.children()):
                features = block(features, level.shifted_windows if index % 2 else level.windows)
            if depth < len(self.down):
                skips.append((features, level))
                coarse = level.halved(self.config.windows[depth + 1])
                neighbours = level.points.nearest(coarse.points, _POOLING_NEIGHBOURS)
                features = _max_pool(self.down[depth](features), neighbours)
                level = coarse

        for depth, (skip, fine) in reversed(list(enumerate(skips[1:]))):
            neighbours = level.points.nearest(fine.points, _INTERPOLATION_NEIGHBOURS)
            distances = (level.points.xyz[neighbours] - fine.points.xyz[:, None]).norm(dim=2)
            features = gather_rows(self.up[depth](features), neighbours)
            features = inverse_distance_mean(features, distances) + self.skips[depth](skip)
            features = self.decoder[depth](features, fine.windows)
            level = fine
        return features


class _SwinLevel:
    """The voxels of one resolution. Each has the place, colour and normal of an input voxel."""

    def __init__(self, points: VoxelPoints, signals: Tensor, window_size: int) -> None:
        self.points = points
        self._signals = signals
        self._window_size = window_size

    @cached_property
    def windows(self) -> Windows:
        return self._partition(shift=0)

    @cached_property
    def shifted_windows(self) -> Windows:
        return self._partition(shift=self._window_size // 2)

    def _partition(self, shift: int) -> Windows:
        grid, xyz, stride = self.points
        return Windows.from_grid(grid, xyz / stride, self._signals, self._window_size, shift)

    def halved(self, window_size: int) -> "_SwinLevel":
        """The next level. Each voxel keeps the child that is nearest to its children's mean."""
        grid, xyz, stride = self.points
        halving = grid.pooling(2)
        num_coarse = len(halving.coarse)
        signals = torch.cat([xyz / stride, self._signals], 1)
        means = mean_by(signals, halving.parent, num_coarse)
        deviations = (signals - means[halving.parent]).square().sum(1)
        # Two children are always equally far from their mean. Rounding must not choose between
        # them, so the deviations are coarsened, and the row breaks the tie.
        rows = torch.arange(len(grid), device=xyz.device)
        sort_keys = (deviations * 64 + 0.37).long() * len(grid) + rows
        best_keys = sort_keys.new_zeros(num_coarse).scatter_reduce(
            0, halving.parent, sort_keys, "amin", include_self=False
        )
        kept = best_keys % len(grid)  # the row of each coarse voxel's chosen child
        points = VoxelPoints(halving.coarse, xyz[kept], 2 * stride)
        return _SwinLevel(points, self._signals[kept], window_size)


def _projection(in_width: int, out_width: int, bias: bool = True) -> nn.Sequential:
    return nn.Sequential(nn.LayerNorm(in_width), nn.Linear(in_width, out_width, bias))


def _max_pool(features: Tensor, neighbours: Tensor) -> Tensor:
    """Each channel's maximum over `neighbours`, without keeping them all for the gradient."""
    with torch.no_grad():
        best_rows = neighbours.gather(1, gather_rows(features, neighbours).max(1).indices)
    return features.gather(0, best_rows)


class _SwinBlock(nn.Module):
    def __init__(self, width: int, num_heads: int, table_rows: int, drop_path: float) -> None:
        super().__init__()
        self._num_heads = num_heads
        self.drop = DropPath(drop_path)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        # For each step of difference in each part of the signal: a query, a key and a value.
        tables = nn.init.trunc_normal_(torch.empty(table_rows, 3 * width), std=0.02)
        self.tables = nn.Parameter(tables)
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, features: Tensor, windows: Windows) -> Tensor:
        attended = window_attention(self.qkv(features), self.tables, windows, self._num_heads)
        features = features + self.drop(self.out(attended))
        return features + self.drop(self.mlp(features))
