"""Point Transformer V2 (Wu et al., 2022), in the form that its authors recommend (v2m2)."""

from itertools import pairwise
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from pvcap.model.backbones.interface import BackboneConfig, InputSpec, VoxelBackbone
from pvcap.model.backbones.point_layers import DropPath, VoxelPoints, drop_path_rates, max_by
from pvcap.model.ops.points import gather_rows
from pvcap.model.ops.sparse import BatchNorm, VoxelGrid, mean_by


class PTv2Config(BackboneConfig):
    """PTv2's settings. Levels run from the finest."""

    kind: str = "ptv2"
    widths: tuple[PositiveInt, ...] = Field(default=(48, 96, 192, 384, 512), min_length=2)
    """The width of each level."""
    blocks: tuple[PositiveInt, ...] = (1, 2, 2, 6, 2)
    """The attention blocks in each level's encoder."""
    cells: tuple[Annotated[float, Field(ge=1)], ...] = (3, 7.5, 18.75, 46.875)
    """The side of the pooling cells of each level after the first, in input voxels."""
    group_width: PositiveInt = 8
    """The channels that share one attention weight."""
    neighbours: int = Field(default=16, ge=1, le=64)
    """How many nearest points each point attends to."""
    first_neighbours: PositiveInt = 8
    """The points that each point attends to in the first level's encoder, up to `neighbours`."""
    drop_path: float = Field(default=0.3, ge=0, lt=1)
    """The stochastic depth rate of the deepest block."""

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if not len(self.widths) == len(self.blocks) == len(self.cells) + 1:
            raise ValueError("give as many blocks as widths, and one fewer cells")
        if any(width % self.group_width for width in self.widths):
            raise ValueError("every width must be a multiple of group_width")
        return self


class PTv2(VoxelBackbone):
    """A U-Net of grouped vector attention and grid pooling.

    None of its levels has half the input's resolution, so a last grid pooling makes one.

    Args:
        config: Its widths and depths.
        inputs: The input's channels and voxel size.
    """

    config_class = PTv2Config

    def __init__(self, config: PTv2Config, inputs: InputSpec) -> None:
        super().__init__(config, inputs)
        widths = config.widths
        self.width = widths[1]
        steps = list(pairwise(widths))
        self.stem = _linear_norm_relu(len(inputs.channels), widths[0])

        encoder_rates = drop_path_rates(config.drop_path, sum(config.blocks[1:]))
        self.encoder = nn.ModuleList()
        for level, (width, num_blocks) in enumerate(zip(widths, config.blocks, strict=True)):
            rates = [next(encoder_rates) if level else 0 for _ in range(num_blocks)]
            blocks = [_GroupedVectorAttention(width, config.group_width, rate) for rate in rates]
            self.encoder.append(nn.ModuleList(blocks))

        self.pools = nn.ModuleList(_linear_norm_relu(fine, coarse) for fine, coarse in steps)
        self.unpools = nn.ModuleList(
            _linear_norm_relu(coarse, fine, bias=True) for fine, coarse in steps
        )
        self.skips = nn.ModuleList(_linear_norm_relu(fine, fine, bias=True) for fine, _ in steps)
        decoder_rates = drop_path_rates(config.drop_path, len(steps))
        self.decoder = nn.ModuleList(
            _GroupedVectorAttention(fine, config.group_width, next(decoder_rates))
            for fine, _ in steps
        )
        self.out = _linear_norm_relu(widths[0], self.width)

    def forward(self, features: Tensor, grid: VoxelGrid) -> Tensor:
        """From (V, channels) `features` on `grid` to features at half its resolution."""
        config = self.config
        points = VoxelPoints.of(grid, features, self.inputs.channels)
        features = self.stem(features)
        skips = []
        for level, blocks in enumerate(self.encoder):
            neighbours = points.nearest(points, config.neighbours)
            offsets = (points.xyz[neighbours] - points.xyz[:, None]) * self.inputs.voxel_size
            num_used = config.neighbours if level else config.first_neighbours
            for block in blocks.children():
                features = block(features, neighbours[:, :num_used], offsets[:, :num_used])
            if level < len(self.pools):
                cells = (points.xyz / config.cells[level]).long()
                # `parent` is each point's row on the coarser grid.
                coarse, parent = VoxelGrid.from_cells(points.grid.scene, cells, grid.backend)
                skips.append((features, parent, neighbours, offsets))
                features = max_by(self.pools[level](features), parent, len(coarse))
                centroids = mean_by(points.xyz, parent, len(coarse))
                points = VoxelPoints(coarse, centroids, config.cells[level])

        for level in reversed(range(len(skips))):
            skip, parent, neighbours, offsets = skips[level]
            features = gather_rows(self.unpools[level](features), parent) + self.skips[level](skip)
            features = self.decoder[level](features, neighbours, offsets)
        halving = grid.pooling(2)
        return max_by(self.out(features), halving.parent, len(halving.coarse))


def _linear_norm_relu(in_width: int, out_width: int, bias: bool = False) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_width, out_width, bias=bias), BatchNorm(out_width), nn.ReLU(inplace=True)
    )


class _GroupedVectorAttention(nn.Module):
    """A residual block in which each group of channels weighs a point's neighbours its own way."""

    def __init__(self, width: int, group_width: int, drop_path: float) -> None:
        super().__init__()
        num_groups = width // group_width
        self.before = _linear_norm_relu(width, width)
        self.query = _linear_norm_relu(width, width, bias=True)
        self.key = _linear_norm_relu(width, width, bias=True)
        self.value = nn.Linear(width, width)
        self.position = nn.Sequential(
            _linear_norm_relu(3, width, bias=True), nn.Linear(width, width)
        )
        self.weighing = nn.Sequential(
            _linear_norm_relu(width, num_groups, bias=True), nn.Linear(num_groups, num_groups)
        )
        self.after = nn.Sequential(
            BatchNorm(width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width, bias=False),
            BatchNorm(width),
            DropPath(drop_path),
        )

    def forward(self, features: Tensor, neighbours: Tensor, offsets: Tensor) -> Tensor:
        """`neighbours` is (V, k) rows, and `offsets` leads to them: (V, k, 3), in metres."""
        hidden = self.before(features)
        position_bias = self.position(offsets.flatten(0, 1)).unflatten(0, neighbours.shape)
        keys = gather_rows(self.key(hidden), neighbours)
        relations = keys - self.query(hidden)[:, None] + position_bias
        weights = self.weighing(relations.flatten(0, 1)).unflatten(0, neighbours.shape).softmax(1)
        values = gather_rows(self.value(hidden), neighbours) + position_bias
        values = values.unflatten(2, (weights.shape[2], -1))
        attended = (values * weights[..., None]).sum(1).flatten(1)
        return torch.relu(features + self.after(attended))
