"""Numba kernels for window attention on a CPU.

The plain twin is `windows._attend_plain`, and that module gives the equations. These kernels take
one query voxel at a time, so its pairs are all that is ever in memory. Threads take whole windows.

A voxel's signal is its position, and any colour and normal. The difference between two voxels'
signals picks a row of the tables for each component, and the rows' sum is that pair's encodings.

Shapes: M voxels, S components of the signal, D the width, H heads, V voxels in the fullest window.
A slice that starts at a voxel's key, say, is left open at its end, and only its first D are read.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from pvcap.model.ops.sums import ordered_sum
from pvcap.runtime import jit

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


class AttentionInputs(NamedTuple):
    """What the forward and the backward kernel both read. Voxels are sorted by window.

    Attributes:
        qkv: (M, 3 × D) float32 scaled queries, keys and values.
        tables: (rows, 3 × D) float32 query, key and value encodings.
        window_starts: (windows + 1,) first voxel of each window, and then M.
        signal: (M, S) float32, scaled so that 1 is one table row. S is a multiple of 3.
        table_starts: (S + 1,) first table row of each component, and then the total.
        num_heads: The number of heads, H.
    """

    qkv: np.ndarray
    tables: np.ndarray
    window_starts: np.ndarray
    signal: np.ndarray
    table_starts: np.ndarray
    num_heads: int


@jit.kernel(parallel=True, **_OPTIONS)
def forward(inputs: AttentionInputs, num_threads: int, out: np.ndarray) -> None:
    """Compute each voxel's attention over its window.

    Args:
        inputs: The voxels, their windows and the tables.
        num_threads: How many threads share the windows.
        out: (M, D) float32, which is overwritten.
    """
    for thread in numba.prange(num_threads):
        _forward_on_thread(inputs, np.int64(thread), num_threads, out)


@jit.kernel(**_OPTIONS)
def _forward_on_thread(
    inputs: AttentionInputs, thread: int, num_threads: int, out: np.ndarray
) -> None:
    qkv, _, window_starts, signal, _, num_heads = inputs
    width = out.shape[1]
    max_voxels = _max_window_voxels(window_starts)
    table_rows = np.empty((max_voxels, signal.shape[1]), np.int64)
    encodings = np.empty((max_voxels, 3 * width), np.float32)
    weights = np.empty((max_voxels, num_heads), np.float32)
    products = np.empty(width, np.float32)
    channel_weights = np.empty(width, np.float32)

    for window in range(thread, len(window_starts) - 1, num_threads):
        first = window_starts[window]
        num_voxels = window_starts[window + 1] - first
        for i in range(first, first + num_voxels):
            _attention_weights(
                inputs, i, first, num_voxels, table_rows, encodings, weights, products
            )
            out_row = out[i]
            out_row.fill(0)
            for j in range(num_voxels):
                _repeat_over_channels(weights[j], width // num_heads, channel_weights)
                value = qkv[first + j, 2 * width :]
                value_encoding = encodings[j, 2 * width :]
                for c in range(width):
                    out_row[c] += channel_weights[c] * (value[c] + value_encoding[c])


@jit.kernel(parallel=True, **_OPTIONS)
def backward(
    inputs: AttentionInputs, grad_out: np.ndarray, grad_qkv: np.ndarray, grad_tables: np.ndarray
) -> None:
    """Compute the gradients of `forward`, working out the attention weights again.

    Args:
        inputs: As they were for `forward`.
        grad_out: (M, D) float32 gradient of the output.
        grad_qkv: (M, 3 × D) float32 zeros, which receive the gradient of `inputs.qkv`.
        grad_tables: (threads, rows, 3 × D) float32 zeros. All windows share the tables, so each
            thread adds to a separate copy of their gradient, and the caller sums the copies.
    """
    for thread in numba.prange(len(grad_tables)):
        _backward_on_thread(inputs, grad_out, grad_qkv, grad_tables, np.int64(thread))


@jit.kernel(**_OPTIONS)
def _backward_on_thread(
    inputs: AttentionInputs,
    grad_out: np.ndarray,
    grad_qkv: np.ndarray,
    grad_tables: np.ndarray,
    thread: int,
) -> None:
    qkv, _, window_starts, signal, _, num_heads = inputs
    width = grad_out.shape[1]
    head_dim = width // num_heads
    max_voxels = _max_window_voxels(window_starts)
    table_rows = np.empty((max_voxels, signal.shape[1]), np.int64)
    encodings = np.empty((max_voxels, 3 * width), np.float32)
    weights = np.empty((max_voxels, num_heads), np.float32)
    products = np.empty(width, np.float32)
    channel_weights = np.empty(width, np.float32)

    grad_weights = np.empty((max_voxels, num_heads), np.float32)
    grad_logits = np.empty((max_voxels, num_heads), np.float32)
    channel_grad_logits = np.empty(width, np.float32)
    grad_encodings = np.empty(3 * width, np.float32)  # of one pair
    grad_query_encoding = grad_encodings[:width]
    grad_key_encoding = grad_encodings[width : 2 * width]
    grad_value_encoding = grad_encodings[2 * width :]
    thread_grad_tables = grad_tables[thread]

    for window in range(thread, len(window_starts) - 1, len(grad_tables)):
        first = window_starts[window]
        num_voxels = window_starts[window + 1] - first
        for i in range(first, first + num_voxels):
            _attention_weights(
                inputs, i, first, num_voxels, table_rows, encodings, weights, products
            )
            query = qkv[i]
            grad_query = grad_qkv[i]
            grad_out_row = grad_out[i]

            # Back through the weighted sum of the values, to the weights.
            for j in range(num_voxels):
                value = qkv[first + j, 2 * width :]
                value_encoding = encodings[j, 2 * width :]
                for c in range(width):
                    products[c] = grad_out_row[c] * (value[c] + value_encoding[c])
                _sum_over_channels(products, head_dim, grad_weights[j])

            # Back through the softmax, to the logits.
            for h in range(num_heads):
                mean_grad = np.float32(0)
                for j in range(num_voxels):
                    mean_grad += weights[j, h] * grad_weights[j, h]
                for j in range(num_voxels):
                    grad_logits[j, h] = weights[j, h] * (grad_weights[j, h] - mean_grad)

            # Back to each pair's query, key, value and table rows.
            for j in range(num_voxels):
                _repeat_over_channels(weights[j], head_dim, channel_weights)
                _repeat_over_channels(grad_logits[j], head_dim, channel_grad_logits)
                key = qkv[first + j, width:]
                query_encoding = encodings[j]
                key_encoding = encodings[j, width:]
                grad_key = grad_qkv[first + j, width:]
                grad_value = grad_qkv[first + j, 2 * width :]
                for c in range(width):
                    grad_query_encoding[c] = channel_grad_logits[c] * query[c]
                    grad_query[c] += channel_grad_logits[c] * (key[c] + query_encoding[c])
                for c in range(width):
                    grad_key_encoding[c] = channel_grad_logits[c] * key[c]
                    grad_key[c] += channel_grad_logits[c] * (query[c] + key_encoding[c])
                for c in range(width):
                    grad_value_encoding[c] = channel_weights[c] * grad_out_row[c]
                    grad_value[c] += grad_value_encoding[c]
                for s in range(signal.shape[1]):
                    grad_table_row = thread_grad_tables[table_rows[j, s]]
                    for c in range(len(grad_encodings)):
                        grad_table_row[c] += grad_encodings[c]


@jit.kernel(**_OPTIONS)
def _attention_weights(
    inputs: AttentionInputs,
    i: int,
    first: int,
    num_voxels: int,
    table_rows: np.ndarray,
    encodings: np.ndarray,
    weights: np.ndarray,
    products: np.ndarray,
) -> None:
    """Compute how much one query voxel attends to each voxel of its window.

    Args:
        inputs: The voxels and the tables.
        i: The query voxel.
        first: The window's first voxel.
        num_voxels: The number of voxels in the window.
        table_rows: (V, S), which receives the rows that each pair picks.
        encodings: (V, 3 × D), which receives the sum of each pair's table rows.
        weights: (V, H), which receives the softmax of the logits.
        products: (D,) scratch space.
    """
    qkv, tables, _, signal, table_starts, num_heads = inputs
    width = len(products)
    head_dim = width // num_heads
    query = qkv[i]
    logits = weights  # the softmax is done in place
    for j in range(num_voxels):
        encoding = encodings[j]  # its first D are the query encoding
        key = qkv[first + j, width:]
        for s in range(signal.shape[1]):
            num_bins = table_starts[s + 1] - table_starts[s]
            bin_index = int(np.floor(signal[i, s] - signal[first + j, s])) + num_bins // 2
            table_rows[j, s] = table_starts[s] + min(max(bin_index, 0), num_bins - 1)
        for s in range(0, signal.shape[1], 3):  # position, colour and normal each have three
            row_x = tables[table_rows[j, s]]
            row_y = tables[table_rows[j, s + 1]]
            row_z = tables[table_rows[j, s + 2]]
            if s > 0:
                for c in range(len(encoding)):
                    encoding[c] += row_x[c] + row_y[c] + row_z[c]
            else:
                for c in range(len(encoding)):
                    encoding[c] = row_x[c] + row_y[c] + row_z[c]
        key_encoding = encoding[width:]
        for c in range(width):
            products[c] = query[c] * (key[c] + encoding[c]) + key[c] * key_encoding[c]
        _sum_over_channels(products, head_dim, logits[j])

    for h in range(num_heads):
        max_logit = logits[0, h]
        for j in range(num_voxels):
            max_logit = max(max_logit, logits[j, h])
        weight_sum = np.float32(0)
        for j in range(num_voxels):
            weights[j, h] = np.exp(logits[j, h] - max_logit)
            weight_sum += weights[j, h]
        for j in range(num_voxels):
            weights[j, h] /= weight_sum


@jit.kernel(inline="always", **_OPTIONS)
def _sum_over_channels(per_channel: np.ndarray, head_dim: int, out: np.ndarray) -> None:
    """Sum (D,) values within each head, into (H,)."""
    for h in range(len(out)):
        out[h] = ordered_sum(per_channel, (h * head_dim,), head_dim)


@jit.kernel(inline="always", **_OPTIONS)
def _repeat_over_channels(per_head: np.ndarray, head_dim: int, out: np.ndarray) -> None:
    """Repeat (H,) values for each channel of their heads, into (D,)."""
    for h in range(len(per_head)):
        for c in range(np.uint32(h * head_dim), np.uint32((h + 1) * head_dim)):
            out[c] = per_head[h]


@jit.kernel(**_OPTIONS)
def _max_window_voxels(window_starts: np.ndarray) -> int:
    max_voxels = 0
    for window in range(len(window_starts) - 1):
        max_voxels = max(max_voxels, window_starts[window + 1] - window_starts[window])
    return max_voxels
