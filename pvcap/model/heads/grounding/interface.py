"""What a grounding head must do, and the table of those that are built in.

Shapes: B scenes, M slots for proposals in each, S sentences, C classes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import Field
from torch import Tensor, nn

from pvcap.config import ComponentConfig
from pvcap.model.heads.layers import JointConfig
from pvcap.model.records import PaddedProposals, Tokens
from pvcap.runtime.registry import Registry
from pvcap.text import Vocabulary


class GroundingHeadConfig(ComponentConfig):
    """The settings that every grounding head has."""

    enabled: bool = False
    """Whether the network has a grounding head."""
    paste: float = Field(default=0.5, ge=0, le=1)
    """The chance, in training, that each scene gains other scenes' objects as decoys."""
    text_encoder: str | None = None
    """A pretrained text encoder's Hugging Face id or folder, such as `FacebookAI/roberta-base`.

    It stays frozen, and takes the place of the word vectors. It needs the extra `text`.
    """
    max_tokens: int = Field(default=127, ge=2, le=1000)
    """A sentence is cut to this many, with its end marker."""


class GroundingSpec(NamedTuple):
    """What a grounding head is told of the network round it."""

    vocabulary: Vocabulary
    """The words that it can be trained on."""
    num_classes: int
    """The detector's classes."""
    joint: JointConfig = JointConfig()
    """The shared sizes. The proposals' features have the width `joint.width`."""


class GroundingLogits(NamedTuple):
    """A grounding head's output."""

    proposal: Tensor
    """(S, M) float32: how well each slot of a sentence's scene fits it. Padding is ignored."""
    subject_class: Tensor
    """(S, C) float32: the class of the object that the sentence is about."""


class GroundingHead(nn.Module, ABC):
    """The base of all grounding heads.

    Args:
        config: An instance of `config_class`.
        spec: The vocabulary, the number of classes and the shared sizes.
    """

    config_class: ClassVar[type[GroundingHeadConfig]] = GroundingHeadConfig
    """This kind's settings."""
    per_word_weights: ClassVar[tuple[str, ...]] = ()
    """The names of the weights that have a row for each word, and so grow with the vocabulary."""

    def __init__(self, config: Any, spec: GroundingSpec) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = spec.vocabulary

    @abstractmethod
    def forward(
        self, proposals: PaddedProposals, sentences: Sequence[Tokens], scene: Tensor
    ) -> GroundingLogits:
        """Score the proposals for each sentence.

        Args:
            proposals: The candidates of B scenes, with enhanced features.
            sentences: S sentences. `make_word_encoder` gives a layer that embeds them.
            scene: (S,) the scene that each is about.
        """


GROUNDING_HEADS: Registry[GroundingHead] = Registry(
    "grounding head",
    GroundingHead,
    {
        "attention": "pvcap.model.heads.grounding.cross_attention:CrossAttentionHead",
        "relational": "pvcap.model.heads.grounding.relational:RelationalHead",
    },
)
"""The grounding heads, by their `model.grounding.kind`."""
GroundingHeadConfig.registry = GROUNDING_HEADS
