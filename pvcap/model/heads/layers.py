"""The layers that 3DJCG's feature enhancement and its two language heads are made of."""

from typing import Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import embedding, scaled_dot_product_attention

from pvcap.config import Config

COLOUR_GAIN = 4
"""Multiplies colour where a head sees it directly, so that it is not lost among the features."""

_GLOVE_STD = 0.4  # random word vectors start at about the spread of GloVe's


class JointConfig(Config):
    """The sizes of 3DJCG's feature enhancement and language heads, on either network."""

    width: PositiveInt = 128
    """The width of their attention layers."""
    heads: PositiveInt = 4
    """The attention heads in each."""
    layers: int = Field(default=2, ge=0)
    """The self-attention layers of the feature enhancement. With 0 there is none."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The dropout rate."""
    word_width: PositiveInt = 300
    """The width of a word vector."""
    fixed_words: bool = False
    """Whether the word vectors stay as they start, which `--glove` switches on."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of the number of heads")
        return self


class Attention(nn.Module):
    """Multi-head attention, a residual and a norm, sized by `config`. It has no feed-forward."""

    def __init__(self, config: JointConfig) -> None:
        super().__init__()
        width = config.width
        self._num_heads = config.heads
        self.query = nn.Linear(width, width)
        self.keys = nn.Linear(width, 2 * width)
        self.out = nn.Sequential(nn.Linear(width, width), nn.Dropout(config.dropout))
        self.norm = nn.LayerNorm(width)

    def keys_and_values(self, context: Tensor) -> Tensor:
        """(2, B, heads, K, width / heads), for a (B, K, width) `context` to attend to."""
        return self.keys(context).unflatten(2, (2, self._num_heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(
        self, queries: Tensor, keys_and_values: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        """(B, Q, width) the queries, after they have attended.

        Args:
            queries: (B, Q, width).
            keys_and_values: From the method of that name.
            bias: (B, heads, Q, K) added to the logits. If it is boolean, the keys that count.
        """
        projected = self.query(queries).unflatten(2, (self._num_heads, -1)).transpose(1, 2)
        keys, values = keys_and_values[0], keys_and_values[1]
        attended = scaled_dot_product_attention(projected, keys, values, attn_mask=bias)
        return self.norm(queries + self.out(attended.transpose(1, 2).flatten(2)))


class WordVectors(nn.Module):
    """A word embedding that is learned, or else fixed: GloVe's is copied in when training starts.

    Args:
        vocabulary_size: How many words it has.
        config: Their width, and whether they are fixed.
    """

    def __init__(self, vocabulary_size: int, config: JointConfig) -> None:
        super().__init__()
        weight = _GLOVE_STD * torch.randn(vocabulary_size, config.word_width)
        if config.fixed_words:
            self.register_buffer("weight", weight)
        else:
            self.weight = nn.Parameter(weight)

    def forward(self, word_ids: Tensor) -> Tensor:
        """(..., word_width) the vector of each of `word_ids`."""
        return embedding(word_ids, self.weight)
