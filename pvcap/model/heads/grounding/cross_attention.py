"""3DJCG's grounding head: each proposal attends to a sentence's words, and is given a score."""

from collections.abc import Sequence

from pydantic import PositiveInt
from torch import Tensor, nn

from pvcap.model.heads.grounding.interface import (
    GroundingHead,
    GroundingHeadConfig,
    GroundingLogits,
    GroundingSpec,
)
from pvcap.model.heads.grounding.words import make_word_encoder
from pvcap.model.heads.layers import Attention
from pvcap.model.ops.points import gather_points
from pvcap.model.records import PaddedProposals, Tokens


class CrossAttentionConfig(GroundingHeadConfig):
    """The settings of 3DJCG's grounding head. Its attention's sizes are under `model.joint`."""

    kind: str = "attention"
    state: PositiveInt = 256
    """The width of the GRU that reads the sentence."""


class CrossAttentionHead(GroundingHead):
    """A GRU reads the sentence, each proposal attends to its words, and an MLP scores the result.

    Args:
        config: Its sizes.
        spec: The vocabulary, the number of classes and the shared sizes.
    """

    config_class = CrossAttentionConfig
    per_word_weights = ("embedding.weight",)

    def __init__(self, config: CrossAttentionConfig, spec: GroundingSpec) -> None:
        super().__init__(config, spec)
        joint = spec.joint
        width = joint.width
        self.embedding = make_word_encoder(config, spec)
        self.reader = nn.GRU(self.embedding.width, config.state, batch_first=True)
        self.words = nn.Sequential(
            nn.Linear(config.state, width),
            nn.ReLU(),
            nn.Dropout(joint.dropout),
            nn.LayerNorm(width),
        )
        self.attention = Attention(joint)
        self.subject = nn.Linear(config.state, spec.num_classes)
        self.score = nn.Sequential()
        for _ in range(2):
            self.score.extend([nn.Linear(width, width), nn.LayerNorm(width), nn.PReLU()])
        self.score.append(nn.Linear(width, 1))

    def forward(
        self, proposals: PaddedProposals, sentences: Sequence[Tokens], scene: Tensor
    ) -> GroundingLogits:
        """For each of `sentences`, score the `proposals` of the `scene` that it is about."""
        features = proposals.features.index_select(0, scene)
        word_vectors, is_word = self.embedding.encode(sentences, scene.device)
        states, _ = self.reader(word_vectors)
        keys_and_values = self.attention.keys_and_values(self.words(states))
        fused = self.attention(features, keys_and_values, is_word[:, None, None])
        proposal_logits = self.score(fused)[..., 0]
        last_states = gather_points(states, is_word.sum(1, keepdim=True) - 1)[:, 0]
        return GroundingLogits(proposal_logits.float(), self.subject(last_states).float())
