"""3DJCG's feature enhancement: a scene's proposals learn of their attributes and of each other."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pvcap.model.heads.layers import COLOUR_GAIN, Attention, JointConfig
from pvcap.model.ops.upload import upload
from pvcap.model.records import PaddedProposals

_UNIT_CORNERS = torch.cartesian_prod(*[torch.tensor([-0.5, 0.5])] * 3)
_BOX_ATTRIBUTES = 3 + 8 * 3  # the numbers for a box's centre, and its corners relative to that
_RELATION_WIDTH = 32  # the hidden width of the MLP that biases attention


class FeatureEnhancement(nn.Module):
    """Adds each box's attributes to its feature, and then applies self-attention among them.

    The attention is biased by each pair's direction and distance.

    Args:
        in_width: The width of the detection head's features.
        channels: The input that each of the network's input channels belongs to.
        config: Its sizes.
    """

    def __init__(self, in_width: int, channels: Sequence[str], config: JointConfig) -> None:
        super().__init__()
        width = config.width
        self._gains = [COLOUR_GAIN if name == "colour" else 1 for name in channels]
        self.entry = nn.Sequential(
            nn.Linear(in_width, width), nn.LayerNorm(width), nn.PReLU(), nn.Linear(width, width)
        )
        num_attributes = _BOX_ATTRIBUTES + len(channels)
        self.attributes = nn.Linear(num_attributes, width) if config.layers else None
        self.relations = nn.ModuleList(_relation_mlp(config.heads) for _ in range(config.layers))
        self.layers = nn.ModuleList(Attention(config) for _ in range(config.layers))

    def forward(
        self, proposals: PaddedProposals, input_features: Tensor, room_centres: Tensor
    ) -> PaddedProposals:
        """The same proposals, with enhanced features of the width `joint.width`.

        Args:
            proposals: M slots for each of B scenes.
            input_features: (B, M, channels) the network's inputs, such as colour, at each.
            room_centres: (B, 3) from `floor_centres`.
        """
        features = self.entry(proposals.features)
        if self.attributes is None:
            return proposals._replace(features=features)
        centres = proposals.boxes[..., :3] - room_centres[:, None]
        corners = proposals.boxes[:, :, None, 3:] * upload(_UNIT_CORNERS, centres.device)
        input_features = input_features * upload(self._gains, centres.device)
        attributes = torch.cat([centres, corners.flatten(2), input_features], 2)
        features = features + self.attributes(attributes)

        offsets = centres[:, None] - centres[:, :, None]
        closeness = 1 / (1 + offsets.norm(dim=3, keepdim=True))
        pair_geometry = torch.cat([offsets, closeness], 3)
        is_padding = ~proposals.is_present[:, None, :, None]
        for relation_mlp, attention in zip(self.relations, self.layers, strict=True):
            assert isinstance(attention, Attention)
            bias = relation_mlp(pair_geometry).masked_fill(is_padding, -torch.inf)
            keys_and_values = attention.keys_and_values(features)
            features = attention(features, keys_and_values, bias.permute(0, 3, 1, 2))
        return proposals._replace(features=features)


def _relation_mlp(num_heads: int) -> nn.Sequential:
    """From a pair's offset and closeness to a bias for each attention head."""
    width = _RELATION_WIDTH
    return nn.Sequential(
        nn.Linear(4, width),
        nn.ReLU(),
        nn.LayerNorm(width),
        nn.Linear(width, width),
        nn.ReLU(),
        nn.LayerNorm(width),
        nn.Linear(width, num_heads),
    )


def floor_centres(xyz: Tensor) -> Tensor:
    """(B, 3) the middle of each scene's floor plan, at its lowest height, from (B, N, 3) `xyz`."""
    low, high = xyz.aminmax(dim=1)
    return low + (high - low) * upload([0.5, 0.5, 0], xyz.device)
