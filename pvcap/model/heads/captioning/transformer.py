"""Vote2Cap-DETR's caption head, which PVCap uses: a small GPT-2 that starts from the object.

Shapes: B objects, W beams, T tokens, K context rows, H heads, D the width.

While decoding, each object's cache has a slot for each position and beam: T * W in all.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import linear, pad, scaled_dot_product_attention

from pvcap.model.heads.captioning.compiled import CompiledDecoding
from pvcap.model.heads.captioning.interface import (
    CaptionHead,
    CaptionHeadConfig,
    CaptionSpec,
    Decoder,
)
from pvcap.model.ops.unmodified import is_hooked, structure

# On a smaller head, Numba saves 10 ms a scan, which would not repay seconds of compiling.
_MIN_COMPILED_WEIGHTS = 300_000


class TransformerCaptionConfig(CaptionHeadConfig):
    """The settings of PVCap's caption head."""

    kind: str = "transformer"
    width: PositiveInt = 256
    """The transformer's width."""
    layers: PositiveInt = 2
    """The transformer's layers."""
    heads: PositiveInt = 4
    """The attention heads in each layer."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The dropout rate."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the number of heads")
        return self


class _WordCache(NamedTuple):
    """What one layer needs to take each beam a word further."""

    keys_and_values: Tensor
    """(2, B, H, T, W, D / H) of every word that any beam has had. The layer adds the newest."""
    position: Tensor
    """(1,) that of the newest words."""
    mask: Tensor
    """(B, 1, W, T * W) which slots hold a beam's words."""


class TransformerCaptionHead(CaptionHead):
    """A decoder whose first token is the object's feature, and which attends to its context.

    Args:
        config: Its sizes.
        spec: The widths of its inputs, and the vocabulary's size.
    """

    config_class = TransformerCaptionConfig
    per_word_weights = ("embedding.weight",)
    positions: Tensor
    """(max_tokens, D) the sinusoidal position encoding."""

    def __init__(self, config: TransformerCaptionConfig, spec: CaptionSpec) -> None:
        super().__init__(config, spec)
        width = config.width
        self.prefix = nn.Sequential(
            nn.Linear(spec.feature_width, width),
            nn.LayerNorm(width),
            nn.ReLU(),
            nn.Linear(width, width),
        )
        self.context = nn.Sequential(
            nn.Linear(spec.context_width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.embedding = nn.Embedding(spec.vocabulary_size, width)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(_DecoderLayer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)
        nn.init.normal_(self.embedding.weight, std=0.02)
        frequencies = 1e-4 ** (torch.arange(0, width, 2) / width)
        angles = torch.arange(config.max_tokens)[:, None] * frequencies
        positions = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
        self.register_buffer("positions", positions, persistent=False)
        self._structure_as_built = structure(self)

    def forward(self, features: Tensor, context: Tensor, word_ids: Tensor) -> Tensor:
        """(B, T, vocabulary) the logits of `word_ids`, given `features` and `context`."""
        tokens = torch.cat([self.prefix(features)[:, None], self.embed(word_ids[:, :-1])], 1)
        tokens = tokens + self.positions[: word_ids.shape[1]]
        return self._logits(tokens, self._context_caches(context), [None] * len(self.layers))

    def start(self, features: Tensor, context: Tensor) -> Decoder:
        """Begin to decode from `features` and `context`: in Numba if it can, and else in torch."""
        # The Numba kernels have no dropout, gradients, half precision, hooks or swapped layers.
        needs_torch = (
            not features.is_cpu
            or features.dtype != torch.float32
            or self.training
            or torch.is_grad_enabled()
            or torch.is_autocast_enabled("cpu")
            or is_hooked(self)
            or structure(self) != self._structure_as_built
            or sum(weight.numel() for weight in self.parameters()) < _MIN_COMPILED_WEIGHTS
        )
        decoder_class = _CachedDecoder if needs_torch else CompiledDecoding
        return decoder_class(self, features, context)

    def start_static(self, features: Tensor, context: Tensor, beams: int) -> Decoder:
        """Begin to decode from `features` and `context`, with so many `beams` for each object."""
        return _CachedDecoder(self, features, context, beams)

    def embed(self, word_ids: Tensor) -> Tensor:
        """(..., D) the input vector of each of `word_ids`."""
        return self.embedding(word_ids) * self.config.width**0.5

    def _context_caches(self, context: Tensor) -> list[Tensor]:
        """Each layer's (2, B, H, K, D / H) keys and values. An object's beams share them."""
        context = self.context(context)
        caches = []
        for layer in self.layers:
            assert isinstance(layer, _DecoderLayer)
            keys_and_values = _split_heads(
                layer.context_keys(context), num_parts=2, num_heads=self.config.heads
            )
            caches.append(keys_and_values.contiguous())
        return caches

    def _logits(
        self,
        tokens: Tensor,
        context_caches: Iterable[Tensor],
        word_caches: Iterable[_WordCache | None],
    ) -> Tensor:
        tokens = self.dropout(tokens)
        for layer, context, words in zip(self.layers, context_caches, word_caches, strict=True):
            tokens = layer(tokens, context, words)
        return linear(self.norm(tokens), self.embedding.weight)


class _CachedDecoder:
    """Decoding in torch. Keys and values are never reordered: each beam has a mask over them."""

    def __init__(
        self, head: TransformerCaptionHead, features: Tensor, context: Tensor, beams: int = 1
    ) -> None:
        self._head = head
        self._position = features.new_zeros(1, dtype=torch.int64)
        first_tokens = head.prefix(features).to(head.positions.dtype)  # as words are, in autocast
        self._newest_tokens = first_tokens[:, None].repeat(1, beams, 1)
        # Both caches have the layers in front. Unused slots are 0, since no mask can hide a NaN.
        self._context = torch.stack(head._context_caches(context))
        slots = head.config.max_tokens, beams
        self._words = self._context.new_zeros(
            *self._context.shape[:4], *slots, self._context.shape[-1]
        )
        self._mask = features.new_zeros(len(features), beams, *slots, dtype=torch.bool)

    def log_probabilities(self) -> Tensor:
        num_objects, num_beams, _, num_columns = self._mask.shape
        columns = torch.arange(num_columns, device=self._mask.device)
        is_own_slot = columns[:num_beams, None, None] == columns
        self._mask.index_copy_(2, self._position, is_own_slot.expand(num_objects, -1, -1, -1))
        mask = self._mask.flatten(2)[:, None]
        word_caches = [
            _WordCache(self._words[layer], self._position, mask)
            for layer in range(len(self._words))
        ]
        tokens = self._newest_tokens + self._head.positions.index_select(0, self._position)
        logits = self._head._logits(tokens, self._context, word_caches)
        return logits.flatten(0, 1).float().log_softmax(1)

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        if objects is not None:
            self._context = self._context.index_select(2, objects)
            self._words = self._words.index_select(2, objects)
        num_objects = self._context.shape[2]
        self._newest_tokens = self._head.embed(words).unflatten(0, (num_objects, -1))
        self._position = self._position + 1
        self._mask = self._mask.flatten(0, 1)[beams].unflatten(0, (num_objects, -1))
        missing_columns = self._mask.shape[1] - self._mask.shape[3]
        if missing_columns > 0:
            self._mask = pad(self._mask, (0, missing_columns))
            self._words = pad(self._words, (0, 0, 0, missing_columns))


def _split_heads(projected: Tensor, num_parts: int, num_heads: int) -> Tensor:
    """(B, T, parts * D) -> (parts, B, H, T, D / H). The parts are queries, keys or values."""
    return projected.unflatten(2, (num_parts, num_heads, -1)).permute(2, 0, 3, 1, 4)


class _DecoderLayer(nn.Module):
    """Self-attention among words, cross-attention to the context, and a feed-forward layer."""

    def __init__(self, config: TransformerCaptionConfig) -> None:
        super().__init__()
        width = config.width
        self._num_heads = config.heads
        # This gives queries, keys and values, and `context_keys` gives keys and values.
        self.word_keys = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.word_out = nn.Linear(width, width)
        self.context_query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.context_keys = nn.Linear(width, 2 * width)
        self.context_out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(approximate="tanh"),
            nn.Linear(4 * width, width),
        )
        self.dropout = nn.Dropout(config.dropout)
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)

    def forward(self, tokens: Tensor, context: Tensor, cache: _WordCache | None) -> Tensor:
        """`tokens` is whole captions, (B, T, D), or with a cache each beam's newest, (B, W, D)."""
        projected = _split_heads(self.word_keys(tokens), num_parts=3, num_heads=self._num_heads)
        if cache is None:
            attended = self._attend(*projected, is_causal=True)
        else:
            columns = cache.keys_and_values[..., : tokens.shape[1], :]
            columns.index_copy_(3, cache.position, projected[1:].unsqueeze(3))
            slots = cache.keys_and_values.flatten(3, 4)
            attended = self._attend(projected[0], *slots, attn_mask=cache.mask)
        tokens = tokens + self.dropout(self.word_out(attended))
        queries = _split_heads(self.context_query(tokens), 1, self._num_heads).squeeze(0)
        tokens = tokens + self.dropout(self.context_out(self._attend(queries, *context)))
        return tokens + self.dropout(self.feed_forward(tokens))

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, **masks: Any) -> Tensor:
        dropout = self.dropout.p if self.training else 0.0
        attended = scaled_dot_product_attention(queries, keys, values, dropout_p=dropout, **masks)
        return attended.transpose(1, 2).flatten(2)
