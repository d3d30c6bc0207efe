"""Word-by-word decoding of the caption transformer on a CPU, on Numba kernels.

Shapes: B objects, W beams, T tokens so far, K context rows, and V words in the vocabulary.

Each token that any beam has had keeps its keys and values in one slot, which is a row of the
cache's `token_kv`. A panel is the weights and biases of `PANEL_COLUMNS` outputs of a linear layer,
as `pvcap.model.ops.decoding.layer_kernels` lays them out.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from pvcap.model.ops.decoding.layer_kernels import PANEL_COLUMNS
from pvcap.model.ops.decoding.step_kernels import DecoderCache, DecoderWeights, decode_step
from pvcap.model.ops.threads import match_torch_threads

if TYPE_CHECKING:
    from pvcap.model.heads.captioning.transformer import TransformerCaptionHead

_CHUNK_ROWS = 128  # the most beams in a chunk, so that their activations stay in a core's cache


class CompiledDecoding:
    """The state of one search, in which each word is one call of `decode_step`.

    Its plain twin is the torch decoding in `transformer`, which has the same two methods. This one
    has no dropout, gradients or half precision, and does not call the head's transformer layers.
    Each object starts with one beam. Call `log_probabilities` and `advance` in turn.

    Args:
        head: The caption transformer, in float32 on a CPU.
        objects: (B, channels) float32 feature of each object to caption.
        context: (B, K, channels) float32 features that each object's caption attends to.
    """

    def __init__(self, head: "TransformerCaptionHead", objects: Tensor, context: Tensor) -> None:
        config = head.config
        num_objects = len(objects)
        context_length = context.shape[1]
        head_dim = config.width // config.heads

        self._head = head
        # Packed afresh for each search, since training changes the weights in between.
        self._weights = _pack_weights(head)
        self._newest_embeddings = head.prefix(objects)  # the object itself is the first token
        self._object_rows = np.arange(num_objects)
        self._token_slots = self._object_rows[:, None].copy()  # (B × W, T) each token's slot
        self._num_used_slots = num_objects
        batch_shape = (num_objects, config.layers, config.heads)
        self._cache = DecoderCache(
            context=context.detach().contiguous().numpy(),
            context_keys=_zero_panels(batch_shape, head_dim, context_length),
            context_values=_zero_panels(batch_shape, context_length, head_dim),
            token_kv=np.empty((num_objects, config.layers, 2 * config.width), np.float32),
        )

    def log_probabilities(self) -> Tensor:
        """Return the (B × W, V) float32 log-probabilities of each beam's next word."""
        position = self._token_slots.shape[1] - 1
        embeddings = self._newest_embeddings + self._head.positions[position]
        log_probs = embeddings.new_empty(len(embeddings), self._head.embedding.num_embeddings)
        num_threads = match_torch_threads()
        chunks_per_thread = -(-len(embeddings) // (_CHUNK_ROWS * num_threads))  # rounded up
        decode_step(
            embeddings=embeddings.numpy(),
            object_rows=self._object_rows,
            token_slots=self._token_slots,
            weights=self._weights,
            cache=self._cache,
            num_chunks=num_threads * chunks_per_thread,
            out=log_probs.numpy(),
        )
        return log_probs

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        """Replace the beams with their continuations, of which every object has equally many.

        Args:
            beams: (new beams,) int64 row of the last log-probabilities that each new beam extends.
            words: (new beams,) int64 word that each new beam adds.
            objects: The indices, among the objects so far, of those that go on. None keeps all.
        """
        self._reserve_slots(len(words))
        new_slots = np.arange(self._num_used_slots, self._num_used_slots + len(words))
        self._num_used_slots += len(words)
        self._token_slots = np.column_stack([self._token_slots[beams.numpy()], new_slots])
        self._newest_embeddings = self._head.embed(words)
        if objects is not None:
            self._object_rows = self._object_rows[objects.numpy()]

    def _reserve_slots(self, num_beams: int) -> None:
        """If the cache cannot take another token of each beam, grow it for all that may come."""
        num_used = self._num_used_slots
        token_kv = self._cache.token_kv
        if num_used + num_beams <= len(token_kv):
            return
        tokens_left = self._head.config.max_tokens - self._token_slots.shape[1]
        grown = np.empty((num_used + num_beams * tokens_left, *token_kv.shape[1:]), np.float32)
        grown[:num_used] = token_kv[:num_used]
        self._cache = self._cache._replace(token_kv=grown)


def _pack_weights(head: "TransformerCaptionHead") -> DecoderWeights:
    """Copy the head's weights into the layout that the kernels read."""

    def pack_from_each_layer(name: str) -> np.ndarray:
        return _pack_linears([layer.get_submodule(name) for layer in head.layers])

    norms = [module for module in head.layers.modules() if isinstance(module, nn.LayerNorm)]
    norms.append(head.norm)
    return DecoderWeights(
        norms=torch.stack([torch.stack([norm.weight, norm.bias]) for norm in norms]).numpy(),
        context_fc1=_pack_linears([head.context[0]])[0],
        context_fc2=_pack_linears([head.context[2]])[0],
        vocabulary=_pack_linears([head.embedding])[0],  # the output shares the embedding's weight
        self_qkv=pack_from_each_layer("word_keys.1"),
        self_out=pack_from_each_layer("word_out"),
        cross_query=pack_from_each_layer("context_query.1"),
        cross_kv=pack_from_each_layer("context_keys"),
        cross_out=pack_from_each_layer("context_out"),
        mlp_fc1=pack_from_each_layer("feed_forward.1"),
        mlp_fc2=pack_from_each_layer("feed_forward.3"),
    )


def _zero_panels(batch_shape: tuple[int, ...], num_inputs: int, num_outputs: int) -> np.ndarray:
    """Zeros of the shape (*batch_shape, panels, num_inputs + 1, PANEL_COLUMNS)."""
    num_panels = -(-num_outputs // PANEL_COLUMNS)  # rounded up
    return np.zeros((*batch_shape, num_panels, num_inputs + 1, PANEL_COLUMNS), np.float32)


def _pack_linears(modules: list[Any]) -> np.ndarray:
    """Stack the panels of linear layers of one shape. An embedding counts as one with no bias."""
    num_outputs, num_inputs = modules[0].weight.shape
    stacked = _zero_panels((len(modules),), num_inputs, num_outputs)
    for panels, module in zip(torch.from_numpy(stacked), modules, strict=True):
        bias = getattr(module, "bias", torch.zeros(num_outputs))
        panels[:, :-1].copy_(_split_into_panels(module.weight))
        panels[:, -1:].copy_(_split_into_panels(bias[:, None]))
    return stacked


def _split_into_panels(matrix: Tensor) -> Tensor:
    """Rearrange (outputs, inputs) as (panels, inputs, PANEL_COLUMNS), padded with zeros."""
    num_missing = -len(matrix) % PANEL_COLUMNS
    if num_missing:
        matrix = nn.functional.pad(matrix, (0, 0, 0, num_missing))
    return matrix.unflatten(0, (-1, PANEL_COLUMNS)).mT
