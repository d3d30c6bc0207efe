"""3DJCG's caption head: one attention layer over an object's neighbours, run once for each word.

Shapes: B objects, W beams, T tokens.
"""

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pvcap.model.heads.captioning.interface import (
    CaptionHead,
    CaptionHeadConfig,
    CaptionSpec,
    token_cross_entropy,
)
from pvcap.model.heads.layers import Attention, WordVectors
from pvcap.text import Vocabulary


class RecurrentCaptionConfig(CaptionHeadConfig):
    """The settings of 3DJCG's caption head. Its attention's sizes are under `model.joint`."""

    kind: str = "recurrent"
    width: PositiveInt = 256
    """The width of its recurrent state."""
    sampling: float = Field(default=0.1, ge=0, le=1)
    """Scheduled sampling: the chance, in training, that it goes on from its own word."""


class RecurrentCaptionHead(CaptionHead):
    """The last word, the state and the object form a query, whose answer is the next state.

    Args:
        config: Its sizes.
        spec: The widths of its inputs, the vocabulary's size, and the attention's sizes.
    """

    config_class = RecurrentCaptionConfig
    per_word_weights = ("embedding.weight", "out.weight", "out.bias")

    def __init__(self, config: RecurrentCaptionConfig, spec: CaptionSpec) -> None:
        super().__init__(config, spec)
        joint = spec.joint
        self.embedding = WordVectors(spec.vocabulary_size, joint)
        self.target = nn.Linear(spec.feature_width, joint.width)
        self.query = nn.Linear(joint.word_width + config.width, joint.width, bias=False)
        self.context = nn.Sequential(
            nn.Linear(spec.context_width, joint.width),
            nn.ReLU(),
            nn.Dropout(joint.dropout),
            nn.LayerNorm(joint.width),
        )
        self.attention = Attention(joint)
        self.state = nn.Linear(joint.width, config.width)
        self.out = nn.Linear(config.width, spec.vocabulary_size)

    def forward(
        self, features: Tensor, context: Tensor, word_ids: Tensor, sampling: float = 0.0
    ) -> Tensor:
        """(B, T, vocabulary) the logits of `word_ids`, given `features` and `context`.

        With the chance `sampling`, a step goes on from its likeliest word instead of the true one.
        """
        decoder = self.start(features, context)
        uses_guess = None
        if sampling:
            uses_guess = torch.rand(word_ids.shape, device=word_ids.device) < sampling
        steps = []
        for position, next_word in enumerate(word_ids.T):
            logits = decoder.logits()
            steps.append(logits)
            if uses_guess is not None:
                next_word = logits.argmax(1).where(uses_guess[:, position], next_word)
            decoder.last_word = next_word
        return torch.stack(steps, 1)

    def loss(self, features: Tensor, context: Tensor, word_ids: Tensor) -> Tensor:
        """The cross-entropy of `word_ids` given `features` and `context`, with sampling."""
        logits = self(features, context, word_ids, self.config.sampling)
        return token_cross_entropy(logits, word_ids)

    def start(self, features: Tensor, context: Tensor) -> "_RecurrentDecoder":
        """Begin to decode from `features` and `context`."""
        return _RecurrentDecoder(self, features, context)

    def start_static(self, features: Tensor, context: Tensor, beams: int) -> "_RecurrentDecoder":
        """Begin to decode from `features` and `context`, with so many `beams` for each object."""
        return _RecurrentDecoder(self, features, context, beams)


class _RecurrentDecoder:
    """The head's `Decoder`. Training steps through it too, by setting `last_word`."""

    def __init__(
        self, head: RecurrentCaptionHead, features: Tensor, context: Tensor, beams: int = 1
    ) -> None:
        self._head = head
        self._target = head.target(features)[:, None]  # (B, 1, width): the object itself
        self._keys_and_values = head.attention.keys_and_values(head.context(context)).contiguous()
        self._state = features.new_zeros(len(features) * beams, head.config.width)
        # The end marker also stands before the first word.
        self.last_word = torch.full((len(self._state),), Vocabulary.END, device=features.device)

    def logits(self) -> Tensor:
        """(B * W, vocabulary) for the word after `last_word`. This moves the state on."""
        head = self._head
        queries = head.query(torch.cat([head.embedding(self.last_word), self._state], 1))
        queries = (queries.unflatten(0, (len(self._target), -1)) + self._target).relu()
        attended = head.attention(queries, self._keys_and_values)
        self._state = head.state(attended).flatten(0, 1).relu()
        return head.out(self._state)

    def log_probabilities(self) -> Tensor:
        return self.logits().float().log_softmax(1)

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        self._state = self._state[beams]
        self.last_word = words
        if objects is not None:
            self._target = self._target[objects]
            self._keys_and_values = self._keys_and_values[:, objects]
