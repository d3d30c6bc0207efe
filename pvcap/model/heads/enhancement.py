"""3DJCG's feature enhancement: a scene's proposals learn of their own attributes and each other."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pvcap.model.config import JointConfig
from pvcap.model.heads.layers import Attention
from pvcap.model.inputs import COLOUR_GAIN

_CORNERS = torch.cartesian_prod(*[torch.tensor([-0.5, 0.5])] * 3)


class Slate(NamedTuple):
    """M places for the proposals of each of B scenes. Only the features have gradients."""

    features: Tensor
    """(B, M, width)."""
    boxes: Tensor
    """(B, M, 6)."""
    class_scores: Tensor
    """(B, M, classes)."""
    present: Tensor
    """(B, M): which places are taken. Every scene's first is."""
    foreground: Tensor
    """(B, M): which of those the detector takes for objects."""


class Enhancement(nn.Module):
    def __init__(self, inputs: int, channels: Sequence[str], config: JointConfig) -> None:
        super().__init__()
        width, self._gains = config.width, [COLOUR_GAIN if c == "colour" else 1 for c in channels]
        self.entry = nn.Sequential(
            nn.Linear(inputs, width), nn.LayerNorm(width), nn.PReLU(), nn.Linear(width, width)
        )
        self.attributes = nn.Linear(27 + len(channels), width) if config.layers else None
        self.relations = nn.ModuleList(_relation(config.heads) for _ in range(config.layers))
        self.layers = nn.ModuleList(Attention(config) for _ in range(config.layers))

    def forward(self, slate: Slate, looks: Tensor, middles: Tensor) -> Slate:
        """`looks` is (B, M, channels) of the input, and `middles` (B, 3) of the scenes' floors."""
        x = self.entry(slate.features)
        if self.attributes is None:
            return slate._replace(features=x)
        centres = slate.boxes[..., :3] - middles[:, None]
        corners = slate.boxes[:, :, None, 3:] * _CORNERS.to(centres)
        looks = looks * looks.new_tensor(self._gains)
        x = x + self.attributes(torch.cat([centres, corners.flatten(2), looks], 2))
        apart = centres[:, None] - centres[:, :, None]
        pairs = torch.cat([apart, 1 / (1 + apart.norm(dim=3, keepdim=True))], 3)
        for relation, layer in zip(self.relations, self.layers, strict=True):
            assert isinstance(layer, Attention)
            bias = relation(pairs).masked_fill(~slate.present[:, None, :, None], -torch.inf)
            x = layer(x, layer.memory(x), bias.permute(0, 3, 1, 2))
        return slate._replace(features=x)


def _relation(heads: int) -> nn.Sequential:
    hidden = ([nn.Linear(inputs, 32), nn.ReLU(), nn.LayerNorm(32)] for inputs in (4, 32))
    return nn.Sequential(*(part for layer in hidden for part in layer), nn.Linear(32, heads))
