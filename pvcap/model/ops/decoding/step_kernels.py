"""One step of the caption transformer's decoding, as one Numba kernel.

The plain twin is the torch decoding in `pvcap.model.heads.captioning.transformer`. The objects are
divided into chunks. A thread takes a chunk through every layer, so none waits for another.

"Panels" are linear layers, packed as `layer_kernels` describes.

Shapes: B objects, W beams, T tokens so far, K context rows, L layers, H heads, D the width, and V
words in the vocabulary.
"""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.model.ops.decoding.layer_kernels import (
    INNER_KERNEL_OPTIONS,
    KERNEL_OPTIONS,
    PANEL_COLUMNS,
    copy_into,
    gelu,
    layer_norm,
    linear,
    relu,
    scratch,
    softmax,
)
from pvcap.model.ops.sums import ordered_dot
from pvcap.runtime import jit

_NORMS_PER_LAYER = 3  # before self-attention, cross-attention and the MLP
_MLP_RATIO = 4  # the width of the MLP's hidden layer, over D


class DecoderWeights(NamedTuple):
    """The caption transformer's weights, packed for the kernels.

    Attributes:
        norms: (3 × L + 1, 2, D) weight and bias of each layer norm, in the order of use.
        context_fc1: Panels of the first layer of the MLP that embeds the context.
        context_fc2: Panels of its second layer.
        vocabulary: Panels from D to the V logits.
        self_qkv: (L, …) panels from D to self-attention's queries, keys and values.
        self_out: (L, …) panels of self-attention's output projection.
        cross_query: (L, …) panels from D to cross-attention's queries.
        cross_kv: (L, …) panels from the embedded context to cross-attention's keys and values.
        cross_out: (L, …) panels of cross-attention's output projection.
        mlp_fc1: (L, …) panels from D to 4 × D.
        mlp_fc2: (L, …) panels from 4 × D to D.
    """

    norms: np.ndarray
    context_fc1: np.ndarray
    context_fc2: np.ndarray
    vocabulary: np.ndarray
    self_qkv: np.ndarray
    self_out: np.ndarray
    cross_query: np.ndarray
    cross_kv: np.ndarray
    cross_out: np.ndarray
    mlp_fc1: np.ndarray
    mlp_fc2: np.ndarray


class DecoderCache(NamedTuple):
    """The keys and values that decoding keeps from step to step.

    The context's keys and values are packed as linear layers with no bias, so that cross-attention
    is two calls of `linear`. A slot is a row of `token_kv`. Tokens never move: a beam lists the
    slots of the tokens that it has.

    Attributes:
        context: (B, K, channels) features that each object attends to.
        context_keys: (B, L, H, …) panels of D / H inputs and K outputs. They start as zeros, and
            the first step fills them from `context`.
        context_values: Likewise, with K inputs and D / H outputs.
        token_kv: (slots, L, 2 × D) keys and values of every token that any beam has had.
    """

    context: np.ndarray
    context_keys: np.ndarray
    context_values: np.ndarray
    token_kv: np.ndarray


@jit.kernel(parallel=True, **KERNEL_OPTIONS)
def decode_step(
    embeddings: np.ndarray,
    object_rows: np.ndarray,
    token_slots: np.ndarray,
    weights: DecoderWeights,
    cache: DecoderCache,
    num_chunks: int,
    out: np.ndarray,
) -> None:
    """Compute the log-probabilities of each beam's next word.

    Args:
        embeddings: (B × W, D) float32 embedding of each beam's newest token and of its position.
        object_rows: (B,) row in the cache of each object that is still being decoded.
        token_slots: (B × W, T) slots in `cache.token_kv` of each beam's tokens. This step fills the
            last slot of each beam.
        weights: The transformer's weights.
        cache: The keys and values so far, which this step adds to.
        num_chunks: How many chunks to divide the objects into.
        out: (B × W, V) float32, which receives the log-probabilities.
    """
    for chunk in numba.prange(num_chunks):
        _decode_chunk(
            embeddings, object_rows, token_slots, weights, cache, np.int64(chunk), num_chunks, out
        )


@jit.kernel(**INNER_KERNEL_OPTIONS)
def _decode_chunk(
    embeddings: np.ndarray,
    object_rows: np.ndarray,
    token_slots: np.ndarray,
    weights: DecoderWeights,
    cache: DecoderCache,
    chunk: int,
    num_chunks: int,
    out: np.ndarray,
) -> None:
    first_object = len(object_rows) * chunk // num_chunks
    end_object = len(object_rows) * (chunk + 1) // num_chunks
    if first_object == end_object:
        return
    num_beams = len(embeddings) // len(object_rows)
    first_row = first_object * num_beams
    end_row = end_object * num_beams
    object_rows = object_rows[first_object:end_object]
    token_slots = token_slots[first_row:end_row]
    out = out[first_row:end_row]
    if token_slots.shape[1] == 1:  # the first step
        _cache_context(object_rows, weights, cache)

    num_rows = end_row - first_row
    width = embeddings.shape[1]
    num_heads = cache.context_keys.shape[2]
    x = scratch(num_rows, width)  # the residual stream
    branch = scratch(num_rows, width)  # a norm's output, and then an attention's
    projected = scratch(num_rows, _MLP_RATIO * width)
    # Numba would compile `linear` once for a literal False, and again for a literal True.
    overwrite = np.bool_(False)
    accumulate = np.bool_(True)

    copy_into(embeddings[first_row:end_row], x)
    for layer in range(len(weights.mlp_fc1)):
        layer_norm(x, weights.norms[_NORMS_PER_LAYER * layer], branch)
        linear(branch, weights.self_qkv[layer], projected, overwrite)
        _self_attention(projected, cache.token_kv, layer, token_slots, num_heads, branch)
        linear(branch, weights.self_out[layer], x, accumulate)

        layer_norm(x, weights.norms[_NORMS_PER_LAYER * layer + 1], branch)
        linear(branch, weights.cross_query[layer], projected, overwrite)
        _cross_attention(projected, cache, layer, object_rows, num_beams, branch)
        linear(branch, weights.cross_out[layer], x, accumulate)

        layer_norm(x, weights.norms[_NORMS_PER_LAYER * layer + 2], branch)
        linear(branch, weights.mlp_fc1[layer], projected, overwrite)
        gelu(projected)
        linear(projected, weights.mlp_fc2[layer], x, accumulate)

    vocabulary_size = out.shape[1]
    logits = scratch(num_rows, vocabulary_size)
    layer_norm(x, weights.norms[-1], branch)
    linear(branch, weights.vocabulary, logits, overwrite)
    for row in range(num_rows):
        log_sum_exp = softmax(logits, row, vocabulary_size, out)
        for c in range(np.uint64(vocabulary_size)):
            out[row, c] = logits[row, c] - log_sum_exp


@jit.kernel(**INNER_KERNEL_OPTIONS)
def _cache_context(object_rows: np.ndarray, weights: DecoderWeights, cache: DecoderCache) -> None:
    """Embed these objects' context, and fill in its keys and values for every layer."""
    _, context_length, context_channels = cache.context.shape
    width = weights.norms.shape[2]
    head_dim = np.uint64(cache.context_keys.shape[4] - 1)  # a panel's rows, less the bias
    panel_columns = np.uint64(PANEL_COLUMNS)
    context = scratch(context_length, context_channels)
    embedded = scratch(context_length, width)
    projected = scratch(context_length, 2 * width)  # the MLP's hidden layer, then keys and values
    overwrite = np.bool_(False)
    for object_row in object_rows:
        copy_into(cache.context[object_row], context)
        linear(context, weights.context_fc1, projected, overwrite)
        relu(projected)
        linear(projected, weights.context_fc2, embedded, overwrite)
        relu(embedded)
        for layer in range(len(weights.cross_kv)):
            linear(embedded, weights.cross_kv[layer], projected, overwrite)
            for h in range(np.uint64(cache.context_keys.shape[2])):
                key_panels = cache.context_keys[object_row, layer, h]
                value_panels = cache.context_values[object_row, layer, h]
                for k in range(np.uint64(context_length)):
                    for c in range(head_dim):
                        key = projected[k, h * head_dim + c]
                        key_panels[k // panel_columns, c, k % panel_columns] = key
                        value = projected[k, np.uint64(width) + h * head_dim + c]
                        value_panels[c // panel_columns, k, c % panel_columns] = value


@jit.kernel(**INNER_KERNEL_OPTIONS)
def _self_attention(
    qkv: np.ndarray,
    token_kv: np.ndarray,
    layer: int,
    token_slots: np.ndarray,
    num_heads: int,
    out: np.ndarray,
) -> None:
    """Cache the key and value of each beam's newest token, and attend to all the beam's tokens."""
    width = np.uint64(token_kv.shape[2] // 2)
    num_tokens = token_slots.shape[1]
    head_dim = width // np.uint64(num_heads)
    scale = np.float32(head_dim**-0.5)
    logits = scratch(num_heads, num_tokens)
    probabilities = scratch(num_heads, num_tokens)
    for row in range(len(token_slots)):
        for c in range(width + width):  # 2 * width would be signed
            token_kv[token_slots[row, -1], layer, c] = qkv[row, width + c]

        for t in range(num_tokens):
            slot = np.uint64(token_slots[row, t])
            for h in range(np.uint64(num_heads)):
                query_start = (row, h * head_dim)
                key_start = (slot, layer, h * head_dim)
                logits[h, t] = ordered_dot(qkv, query_start, token_kv, key_start, head_dim) * scale
        for h in range(num_heads):
            softmax(logits, h, num_tokens, probabilities)

        for c in range(width):
            out[row, c] = 0
        for t in range(num_tokens):
            slot = np.uint64(token_slots[row, t])
            for h in range(np.uint64(num_heads)):
                probability = probabilities[h, t]
                for c in range(head_dim):
                    value = token_kv[slot, layer, width + h * head_dim + c]
                    out[row, h * head_dim + c] += probability * value


@jit.kernel(**INNER_KERNEL_OPTIONS)
def _cross_attention(
    queries: np.ndarray,
    cache: DecoderCache,
    layer: int,
    object_rows: np.ndarray,
    num_beams: int,
    out: np.ndarray,
) -> None:
    """Attend from each beam to its object's context. An object's beams share each product."""
    # Axis 4 is a panel's rows: one for each input, and one for the bias. Axis 2 is the heads.
    context_length = cache.context_values.shape[4] - 1
    head_dim = cache.context_keys.shape[4] - 1
    scale = np.float32(head_dim**-0.5)
    head_features = scratch(num_beams, head_dim)  # one head's queries, and then its output
    logits = scratch(num_beams, context_length)
    probabilities = scratch(num_beams, context_length)
    overwrite = np.bool_(False)
    for i in range(len(object_rows)):
        object_row = object_rows[i]
        first_row = i * num_beams
        for h in range(cache.context_keys.shape[2]):
            first_channel = np.uint64(h * head_dim)
            for beam in range(num_beams):
                for c in range(np.uint64(head_dim)):
                    head_features[beam, c] = queries[first_row + beam, first_channel + c] * scale
            key_panels = cache.context_keys[object_row, layer, h]
            linear(head_features, key_panels, logits, overwrite)
            for beam in range(num_beams):
                softmax(logits, beam, context_length, probabilities)
            value_panels = cache.context_values[object_row, layer, h]
            linear(probabilities, value_panels, head_features, overwrite)
            for beam in range(num_beams):
                for c in range(np.uint64(head_dim)):
                    out[first_row + beam, first_channel + c] = head_features[beam, c]
