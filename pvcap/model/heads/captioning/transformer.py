"""Vote2Cap-DETR's caption head, which PVCap uses: a small GPT-2 that starts from the object.

Shapes: B objects, W beams, T tokens, K context rows, H heads, D the width.

While decoding, each word that any of an object's beams has had takes one slot in the cache.
"""

from dataclasses import dataclass
from typing import Any, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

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


@dataclass
class _LayerCache:
    """One layer's keys and values, each pair stacked in front."""

    context: Tensor
    """(2, B, H, K, D / H). An object's beams share them."""
    words: Tensor | None = None
    """(2, B, H, slots, D / H), while decoding: of every word that any beam has had."""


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
        return self._logits(tokens + self.positions[: word_ids.shape[1]], self._caches(context))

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

    def embed(self, word_ids: Tensor) -> Tensor:
        """(..., D) the input vector of each of `word_ids`."""
        return self.embedding(word_ids) * self.config.width**0.5

    def _caches(self, context: Tensor) -> list[_LayerCache]:
        context = self.context(context)
        caches = []
        for layer in self.layers:
            assert isinstance(layer, _DecoderLayer)
            keys_and_values = _split_heads(
                layer.context_keys(context), num_parts=2, num_heads=self.config.heads
            )
            caches.append(_LayerCache(keys_and_values.contiguous()))
        return caches

    def _logits(
        self, tokens: Tensor, caches: list[_LayerCache], beam_mask: Tensor | None = None
    ) -> Tensor:
        tokens = self.dropout(tokens)
        for layer, cache in zip(self.layers, caches, strict=True):
            tokens = layer(tokens, cache, beam_mask)
        return linear(self.norm(tokens), self.embedding.weight)


class _CachedDecoder:
    """Decoding in torch. Keys and values are never reordered: each beam has a mask over them."""

    def __init__(self, head: TransformerCaptionHead, features: Tensor, context: Tensor) -> None:
        self._head = head
        self._caches = head._caches(context)
        self._position = 0
        self._newest_tokens = head.prefix(features)[:, None]
        # (B, W, slots so far): which slots hold a beam's words. The last W are the newest.
        self._beam_mask = features.new_ones(len(features), 1, 1, dtype=torch.bool)
        for cache in self._caches:
            cache.words = torch.empty_like(cache.context[..., :1, :])

    def log_probabilities(self) -> Tensor:
        tokens = self._newest_tokens + self._head.positions[self._position]
        logits = self._head._logits(tokens, self._caches, self._beam_mask[:, None])
        return logits.flatten(0, 1).float().log_softmax(1)

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        num_objects = len(self._newest_tokens if objects is None else objects)
        used_slots = self._beam_mask.shape[2]
        self._newest_tokens = self._head.embed(words).unflatten(0, (num_objects, -1))
        self._position += 1
        num_beams = self._newest_tokens.shape[1]
        inherited = self._beam_mask.flatten(0, 1)[beams].unflatten(0, (num_objects, -1))
        newest = torch.eye(num_beams, dtype=torch.bool, device=beams.device)
        self._beam_mask = torch.cat([inherited, newest.expand(num_objects, -1, -1)], 2)

        slots_to_the_end = used_slots + num_beams * (self._head.config.max_tokens - self._position)
        for cache in self._caches:
            assert cache.words is not None
            if objects is not None:
                cache.context = cache.context.index_select(1, objects)
            if objects is not None or used_slots + num_beams > cache.words.shape[3]:
                kept = cache.words[:, slice(None) if objects is None else objects, :, :used_slots]
                cache.words = kept.new_empty(*kept.shape[:3], slots_to_the_end, kept.shape[4])
                cache.words[..., :used_slots, :] = kept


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

    def forward(self, tokens: Tensor, cache: _LayerCache, beam_mask: Tensor | None) -> Tensor:
        """`tokens` is whole captions, (B, T, D), or with a mask each beam's newest, (B, W, D)."""
        projected = _split_heads(self.word_keys(tokens), num_parts=3, num_heads=self._num_heads)
        keys_and_values = projected[1:]
        if beam_mask is not None and cache.words is not None:
            keys_and_values = cache.words[..., : beam_mask.shape[3], :]
            keys_and_values[..., -tokens.shape[1] :, :] = projected[1:]
        attended = self._attend(
            projected[0], keys_and_values, attn_mask=beam_mask, is_causal=beam_mask is None
        )
        tokens = tokens + self.dropout(self.word_out(attended))
        queries = _split_heads(self.context_query(tokens), 1, self._num_heads)[0]
        tokens = tokens + self.dropout(self.context_out(self._attend(queries, cache.context)))
        return tokens + self.dropout(self.feed_forward(tokens))

    def _attend(self, queries: Tensor, keys_and_values: Tensor, **masks: Any) -> Tensor:
        keys, values = keys_and_values
        dropout = self.dropout.p if self.training else 0.0
        attended = scaled_dot_product_attention(queries, keys, values, dropout_p=dropout, **masks)
        return attended.transpose(1, 2).flatten(2)
