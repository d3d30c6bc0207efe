"""What a caption head must do, and the table of those that are built in.

Shapes: B objects, W beams, T tokens.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad

from pvcap.config import ComponentConfig
from pvcap.model.heads.layers import JointConfig
from pvcap.runtime.registry import Registry
from pvcap.text import Vocabulary


class CaptionHeadConfig(ComponentConfig):
    """The settings that every caption head has."""

    enabled: bool = True
    """Whether the network has a caption head."""
    context: PositiveInt = 128
    """How many of the nearest voxels, or of 3DJCG's proposals, an object attends to."""
    colour_shortcut: bool = False
    """Also show the head each voxel's input colour, which the paper does not.

    Detection gives the backbone no reason to keep colour, and a short run never learns to.
    """
    neighbours: int = Field(default=0, ge=0, le=64)
    """VoxelCapNet: show the head the classes and places of so many nearest detections as well.

    The paper has none, and its head must tell the neighbours from the nearest voxels.
    """
    max_tokens: int = Field(default=32, ge=2, le=256)
    """The longest caption, with its end marker."""


class CaptionSpec(NamedTuple):
    """What a caption head is told of the network round it."""

    feature_width: int
    """The width of an object's own feature."""
    context_width: int
    """The width of each row of its context."""
    vocabulary_size: int
    """The number of word ids, with padding, unknown and the end marker."""
    joint: JointConfig = JointConfig()
    """The sizes that 3DJCG's parts share."""


class Decoder(Protocol):
    """The state of word-by-word decoding. At first each object has one beam, with no words."""

    def log_probabilities(self) -> Tensor:
        """(B * W, vocabulary) for each beam's next word. It is called once for each word."""

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        """Replace the beams with continuations of them.

        Args:
            beams: (B' * W',) the old row that each new beam continues.
            words: (B' * W',) the word that each adds.
            objects: (B',) the objects that stay, or None for all.
        """


class CaptionHead(nn.Module, ABC):
    """The base of all caption heads. Only `forward` is required.

    Args:
        config: An instance of `config_class`.
        spec: The widths of its inputs, and the vocabulary's size.
    """

    config_class: ClassVar[type[CaptionHeadConfig]] = CaptionHeadConfig
    """This kind's settings."""
    per_word_weights: ClassVar[tuple[str, ...]] = ()
    """The names of the weights that have a row for each word, and so grow with the vocabulary."""

    def __init__(self, config: Any, spec: CaptionSpec) -> None:
        super().__init__()
        self.config = config
        self.vocabulary_size = spec.vocabulary_size

    @abstractmethod
    def forward(self, features: Tensor, context: Tensor, word_ids: Tensor) -> Tensor:
        """(B, T, vocabulary) the logits at each position, given only the words before it.

        Args:
            features: (B, feature_width) each object's own feature.
            context: (B, rows, context_width) the features of what is near it.
            word_ids: (B, T) its caption, padded.
        """

    def loss(self, features: Tensor, context: Tensor, word_ids: Tensor) -> Tensor:
        """The mean cross-entropy of `word_ids`, given `features` and `context` as in `forward`."""
        return token_cross_entropy(self(features, context, word_ids), word_ids)

    def token_log_probs(self, features: Tensor, context: Tensor, word_ids: Tensor) -> Tensor:
        """(B, T) the log-probability of each of `word_ids`, given `features` and `context`."""
        log_probs = self(features, context, word_ids).float().log_softmax(2)
        return log_probs.gather(2, word_ids[..., None])[..., 0]

    def start(self, features: Tensor, context: Tensor) -> Decoder:
        """Begin to decode, given `features` and `context` as in `forward`.

        By default `forward` is run afresh for every word. Override this to cache.
        """
        return _RecomputingDecoder(self, features, context)

    def start_static(self, features: Tensor, context: Tensor, beams: int) -> Decoder:
        """As `start` on `features` and `context`, but for a CUDA graph. Only pvcap's heads need it.

        Each object has so many `beams` from the first word. All that the decoder changes is in
        attributes that are tensors, whose shapes stay the same. It never waits for the device.
        """
        raise NotImplementedError


def token_cross_entropy(logits: Tensor, word_ids: Tensor) -> Tensor:
    """The mean loss of (B, T, vocabulary) `logits` over the (B, T) `word_ids`, without padding."""
    return cross_entropy(logits.flatten(0, 1), word_ids.flatten(), ignore_index=Vocabulary.PAD)


class _RecomputingDecoder:
    """A `Decoder` that runs the head on each beam's whole caption, for every word."""

    def __init__(self, head: CaptionHead, features: Tensor, context: Tensor) -> None:
        self._head = head
        self._features = features
        self._context = context
        self._word_ids = features.new_zeros(len(features), 0, dtype=torch.int64)

    def log_probabilities(self) -> Tensor:
        logits = self._head(self._features, self._context, pad(self._word_ids, (0, 1)))
        return logits[:, -1].float().log_softmax(1)

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        self._features = self._features[beams]
        self._context = self._context[beams]
        self._word_ids = torch.cat([self._word_ids[beams], words[:, None]], 1)


CAPTION_HEADS: Registry[CaptionHead] = Registry(
    "caption head",
    CaptionHead,
    {
        "transformer": "pvcap.model.heads.captioning.transformer:TransformerCaptionHead",
        "recurrent": "pvcap.model.heads.captioning.recurrent:RecurrentCaptionHead",
    },
)
"""The caption heads, by their `model.caption.kind`."""
CaptionHeadConfig.registry = CAPTION_HEADS
