"""Vote2Cap-DETR's caption head: a small GPT-2 that starts from the object's own feature.

Shapes: B objects, W beams, T tokens, K context rows, H heads, D the width.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, scaled_dot_product_attention

from pvcap.model.config import CaptionConfig
from pvcap.model.heads.captioning.compiled import CompiledDecoding
from pvcap.model.ops.stock import is_hooked, structure
from pvcap.text import Vocabulary


@dataclass
class _Cache:
    """One layer's keys and values, each pair stacked in front."""

    context: Tensor
    """(2, B, H, K, D / H). An object's beams share them."""
    words: Tensor | None = None
    """(2, B, H, places, D / H), while decoding: of every word that any beam has had."""


class CaptionHead(nn.Module):
    positions: Tensor

    def __init__(self, inputs: int, context: int, words: int, config: CaptionConfig) -> None:
        super().__init__()
        width, self.config = config.width, config
        self.prefix = nn.Sequential(
            nn.Linear(inputs, width), nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, width)
        )
        self.context = nn.Sequential(
            nn.Linear(context, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.embedding = nn.Embedding(words, width)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)
        nn.init.normal_(self.embedding.weight, std=0.02)
        angles = torch.arange(config.max_tokens)[:, None] * 1e-4 ** (
            torch.arange(0, width, 2) / width
        )
        table = torch.stack([angles.sin(), angles.cos()], 2).flatten(1)
        self.register_buffer("positions", table, persistent=False)
        self._as_built = structure(self)

    def forward(self, objects: Tensor, context: Tensor, words: Tensor) -> Tensor:
        """(B, T, vocabulary): the logits of each of `words`, given those before it."""
        x = torch.cat([self.prefix(objects)[:, None], self.embed(words[:, :-1])], 1)
        return self._logits(x + self.positions[: words.shape[1]], self._caches(context))

    def loss(self, objects: Tensor, context: Tensor, words: Tensor) -> Tensor:
        """Cross-entropy, averaged over the words that are not padding."""
        logits = self(objects, context, words).flatten(0, 1)
        return cross_entropy(logits, words.flatten(), ignore_index=Vocabulary.PAD)

    def start(self, objects: Tensor, context: Tensor) -> "Decoding | CompiledDecoding":
        """The compiled one has no dropout, gradients, half precision, hooks or swapped layers."""
        plain = self.training or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
        plain = plain or is_hooked(self) or structure(self) != self._as_built
        compiled = objects.is_cpu and objects.dtype == torch.float32 and not plain
        return (CompiledDecoding if compiled else Decoding)(self, objects, context)

    def embed(self, words: Tensor) -> Tensor:
        return self.embedding(words) * self.config.width**0.5

    def _caches(self, context: Tensor) -> list[_Cache]:
        context = self.context(context)
        return [
            _Cache(_heads(layer.context_keys(context), 2, self.config.heads).contiguous())
            for layer in self.layers.children()
            if isinstance(layer, _Layer)
        ]

    def _logits(self, x: Tensor, caches: list[_Cache], past: Tensor | None = None) -> Tensor:
        x = self.dropout(x)
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, cache, past)
        return linear(self.norm(x), self.embedding.weight)


class Decoding:
    """Word-by-word decoding. Keys and values stay where they are, and each beam has a mask."""

    def __init__(self, head: CaptionHead, objects: Tensor, context: Tensor) -> None:
        self._head, self._caches, self._position = head, head._caches(context), 0
        self._x = head.prefix(objects)[:, None]
        self._past = objects.new_ones(len(objects), 1, 1, dtype=torch.bool)
        """(B, W, places so far): which are a beam's own. The last W are the newest words."""
        for cache in self._caches:
            cache.words = torch.empty_like(cache.context[..., :1, :])

    def log_probabilities(self) -> Tensor:
        """(B * W, vocabulary) for each beam's next word. At first W is 1."""
        x = self._x + self._head.positions[self._position]
        logits = self._head._logits(x, self._caches, self._past[:, None])
        return logits.flatten(0, 1).float().log_softmax(1)

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        """Continue the rows `beams` with `words`. If some objects are done, only `objects` stay."""
        shape, used = (len(self._x if objects is None else objects), -1), self._past.shape[2]
        self._x, self._position = self._head.embed(words).unflatten(0, shape), self._position + 1
        width, left = self._x.shape[1], self._head.config.max_tokens - self._position
        newest = torch.eye(width, dtype=torch.bool, device=beams.device).expand(shape[0], -1, -1)
        self._past = torch.cat([self._past.flatten(0, 1)[beams].unflatten(0, shape), newest], 2)
        for cache in self._caches:
            assert cache.words is not None
            if objects is not None:
                cache.context = cache.context.index_select(1, objects)
            if objects is not None or used + width > cache.words.shape[3]:
                kept = cache.words[:, slice(None) if objects is None else objects, :, :used]
                cache.words = kept.new_empty(*kept.shape[:3], used + width * left, kept.shape[4])
                cache.words[..., :used, :] = kept


def _heads(x: Tensor, parts: int, heads: int) -> Tensor:
    """(B, T, parts * D) -> (parts, B, H, T, D / H)."""
    return x.unflatten(2, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


class _Layer(nn.Module):
    def __init__(self, config: CaptionConfig) -> None:
        super().__init__()
        width, self._heads = config.width, config.heads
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

    def forward(self, x: Tensor, cache: _Cache, past: Tensor | None) -> Tensor:
        """`x` is whole sentences, (B, T, D), or with `past` each beam's newest word, (B, W, D)."""
        projected = _heads(self.word_keys(x), 3, self._heads)
        words = projected[1:]
        if past is not None and cache.words is not None:
            words = cache.words[..., : past.shape[3], :]
            words[..., -x.shape[1] :, :] = projected[1:]
        attended = self._attend(projected[0], words, attn_mask=past, is_causal=past is None)
        x = x + self.dropout(self.word_out(attended))
        attended = self._attend(_heads(self.context_query(x), 1, self._heads)[0], cache.context)
        x = x + self.dropout(self.context_out(attended))
        return x + self.dropout(self.feed_forward(x))

    def _attend(self, query: Tensor, keys_and_values: Tensor, **masks: Any) -> Tensor:
        keys, values = keys_and_values
        dropout = self.dropout.p if self.training else 0.0
        out = scaled_dot_product_attention(query, keys, values, dropout_p=dropout, **masks)
        return out.transpose(1, 2).flatten(2)
