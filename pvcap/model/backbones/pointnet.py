"""PointNet++, as VoteNet has it: four steps down, and two back up to the seeds."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pvcap.model.config import LevelConfig, PointNetConfig
from pvcap.model.ops.points import ball_query, farthest_point_sample, gather_points, interpolate
from pvcap.model.ops.sparse import Backend, Norm


class Seeds(NamedTuple):
    """S of each scene's points, with their features."""

    xyz: Tensor
    """(B, S, 3)."""
    features: Tensor
    """(B, S, width)."""
    rows: Tensor
    """(B, S), among the points that went in."""


class Perceptron(nn.Sequential):
    """Linear, batch norm and ReLU for each width but the first, along the last axis."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        for inputs, outputs in pairwise(widths):
            self.extend([nn.Linear(inputs, outputs, False), Norm(outputs), nn.ReLU(inplace=True)])

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).unflatten(0, x.shape[:-1])


class Abstraction(nn.Module):
    """Spreads centres over the points, and sums up the ball round each."""

    def __init__(self, inputs: int, config: LevelConfig) -> None:
        super().__init__()
        self._config, self.layers = config, Perceptron(3 + inputs, *config.widths)

    def forward(self, given: Seeds, backend: Backend) -> Seeds:
        config, rows = self._config, farthest_point_sample(given.xyz, self._config.centres, backend)
        centres = gather_points(given.xyz, rows)
        near = ball_query(given.xyz, centres, config.radius, config.neighbours, backend)
        offsets = (gather_points(given.xyz, near) - centres[:, :, None]) / config.radius
        features = self.layers(torch.cat([offsets, gather_points(given.features, near)], 3))
        return Seeds(centres, features.max(2).values, given.rows.gather(1, rows))


class PointNet(nn.Module):
    def __init__(self, inputs: int, config: PointNetConfig) -> None:
        super().__init__()
        widths, self.width = [inputs, *(level.widths[-1] for level in config.levels)], config.width
        self.down = nn.ModuleList(map(Abstraction, widths, config.levels))
        below = [widths[-1], *[self.width] * (len(widths) - 4)]
        self.up = nn.ModuleList(
            Perceptron(coarse + fine, self.width, self.width)
            for coarse, fine in zip(below, widths[-2:1:-1], strict=True)
        )

    def forward(self, xyz: Tensor, features: Tensor, backend: Backend) -> Seeds:
        """The seeds are the second level's centres."""
        rows = torch.arange(xyz.shape[1], device=xyz.device).expand(len(xyz), -1)
        levels = [Seeds(xyz, features, rows)]
        for abstraction in self.down:
            levels.append(abstraction(levels[-1], backend))
        seeds = levels.pop()
        for layers in self.up:
            fine = levels.pop()
            spread = interpolate(seeds.xyz, seeds.features, fine.xyz)
            seeds = fine._replace(features=layers(torch.cat([spread, fine.features], 2)))
        return seeds
