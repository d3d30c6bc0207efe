"""PointNet++ (Qi et al., 2017), as VoteNet has it: four steps down, and two back up."""

from itertools import pairwise

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pvcap.config import Config
from pvcap.model.backbones.interface import InputSpec, PointBackbone, PointBackboneConfig
from pvcap.model.ops.points import (
    ball_query,
    farthest_point_sample,
    gather_points,
    inverse_distance_mean,
    nearest_neighbours,
)
from pvcap.model.ops.sparse import Backend, BatchNorm
from pvcap.model.records import Seeds

_INTERPOLATION_NEIGHBOURS = 3


class SetAbstractionConfig(Config):
    """The settings of one set abstraction level."""

    centres: PositiveInt
    """How many points it keeps."""
    radius: float = Field(gt=0)
    """The radius of the ball round each, in metres."""
    neighbours: PositiveInt
    """How many points it takes from each ball."""
    widths: tuple[PositiveInt, ...] = Field(min_length=1)
    """The width of each layer of its MLP."""


class PointNet2Config(PointBackboneConfig):
    """PointNet++'s settings. The defaults are VoteNet's."""

    kind: str = "pointnet"
    levels: tuple[SetAbstractionConfig, ...] = Field(
        default=(
            SetAbstractionConfig(centres=2048, radius=0.2, neighbours=64, widths=(64, 64, 128)),
            SetAbstractionConfig(centres=1024, radius=0.4, neighbours=32, widths=(128, 128, 256)),
            SetAbstractionConfig(centres=512, radius=0.8, neighbours=16, widths=(128, 128, 256)),
            SetAbstractionConfig(centres=256, radius=1.2, neighbours=16, widths=(128, 128, 256)),
        ),
        min_length=3,
    )
    """The set abstraction levels, from the finest. The seeds are the second one's centres."""
    width: PositiveInt = 256
    """The width of the feature propagation layers, and so of the seeds."""


class SharedMLP(nn.Sequential):
    """Linear, batch norm and ReLU layers, applied to each point alike.

    Args:
        *widths: The input's width, and then each layer's.
    """

    def __init__(self, *widths: int) -> None:
        super().__init__()
        for in_width, out_width in pairwise(widths):
            linear = nn.Linear(in_width, out_width, bias=False)
            self.extend([linear, BatchNorm(out_width), nn.ReLU(inplace=True)])

    def forward(self, features: Tensor) -> Tensor:
        """From (..., first width) `features` to (..., last width)."""
        return super().forward(features.flatten(0, -2)).unflatten(0, features.shape[:-1])


class SetAbstraction(nn.Module):
    """Samples centres among the points, and max-pools the ball round each.

    Args:
        in_width: The width of the points' features.
        config: The level's sizes.
    """

    def __init__(self, in_width: int, config: SetAbstractionConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = SharedMLP(3 + in_width, *config.widths)

    def forward(self, points: Seeds) -> Seeds:
        """The centres among `points`, with their pooled features."""
        config = self.config
        centre_rows = farthest_point_sample(points.xyz, config.centres, points.backend)
        centres = gather_points(points.xyz, centre_rows)
        groups = ball_query(points.xyz, centres, config.radius, config.neighbours, points.backend)
        offsets = (gather_points(points.xyz, groups) - centres[:, :, None]) / config.radius
        features = self.layers(torch.cat([offsets, gather_points(points.features, groups)], 3))
        point_indices = points.point_indices.gather(1, centre_rows)
        return Seeds(centres, features.max(2).values, point_indices, points.backend)


class PointNet2(PointBackbone):
    """Set abstraction down, then feature propagation back up to the second level.

    Args:
        config: Its levels.
        inputs: The input's channels.
    """

    config_class = PointNet2Config

    def __init__(self, config: PointNet2Config, inputs: InputSpec) -> None:
        super().__init__(config, inputs)
        self.width = config.width
        # The input's width, and then each level's.
        widths = [len(inputs.channels), *(level.widths[-1] for level in config.levels)]
        self.down = nn.ModuleList(map(SetAbstraction, widths, config.levels))
        self.up = nn.ModuleList()
        coarse_width = widths[-1]
        for skip_width in reversed(widths[2:-1]):
            self.up.append(SharedMLP(coarse_width + skip_width, self.width, self.width))
            coarse_width = self.width

    def forward(self, xyz: Tensor, features: Tensor, backend: Backend) -> Seeds:
        """The seeds of (B, N, 3) `xyz` with (B, N, channels) `features`, by `backend`'s kernels."""
        point_indices = torch.arange(xyz.shape[1], device=xyz.device).expand(len(xyz), -1)
        levels = [Seeds(xyz, features, point_indices, backend)]
        for set_abstraction in self.down:
            levels.append(set_abstraction(levels[-1]))
        seeds = levels.pop()
        for mlp in self.up:
            finer = levels.pop()
            propagated = interpolate(seeds.xyz, seeds.features, finer.xyz)
            seeds = finer._replace(features=mlp(torch.cat([propagated, finer.features], 2)))
        return seeds


def interpolate(xyz: Tensor, features: Tensor, queries: Tensor) -> Tensor:
    """(B, Q, C) the mean of the three nearest points' features, by inverse distance.

    Args:
        xyz: (B, N, 3) the points.
        features: (B, N, C) their features.
        queries: (B, Q, 3) where to interpolate.
    """
    squared_distances, rows = nearest_neighbours(xyz, queries, _INTERPOLATION_NEIGHBOURS)
    return inverse_distance_mean(gather_points(features, rows), squared_distances.sqrt())
