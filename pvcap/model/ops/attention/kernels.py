"""Window attention on a CPU. One voxel's pairs are all that is ever in memory."""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.model.ops.sums import total
from pvcap.runtime import jit

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


class Given(NamedTuple):
    qkv: np.ndarray
    tables: np.ndarray
    starts: np.ndarray
    signal: np.ndarray
    limits: np.ndarray
    heads: int


@jit.kernel(**_OPTIONS)
def _weigh(
    i: int,
    first: int,
    size: int,
    given: Given,
    rows: np.ndarray,
    sums: np.ndarray,
    weights: np.ndarray,
    products: np.ndarray,
) -> None:
    """For voxel `i` and each of its window: the table `rows`, their `sums`, and the `weights`."""
    (qkv, tables, _, signal, limits, heads), width = given, len(products)
    depth, own = width // heads, qkv[i]
    for j in range(size):
        summed, other = sums[j], qkv[first + j, width:]
        for part in range(signal.shape[1]):
            steps = limits[part + 1] - limits[part]
            step = int(np.floor(signal[i, part] - signal[first + j, part])) + steps // 2
            rows[j, part] = limits[part] + min(max(step, 0), steps - 1)
        for part in range(0, signal.shape[1], 3):  # the parts come in threes
            x, y, z = tables[rows[j, part]], tables[rows[j, part + 1]], tables[rows[j, part + 2]]
            if part:
                for c in range(len(summed)):
                    summed[c] += x[c] + y[c] + z[c]
            else:
                for c in range(len(summed)):
                    summed[c] = x[c] + y[c] + z[c]
        for_key = summed[width:]
        for c in range(width):
            products[c] = own[c] * (other[c] + summed[c]) + other[c] * for_key[c]
        _add_by_head(products, depth, weights[j])
    for h in range(heads):
        top, whole = weights[0, h], np.float32(0)
        for j in range(size):
            top = max(top, weights[j, h])
        for j in range(size):
            weights[j, h] = np.exp(weights[j, h] - top)
            whole += weights[j, h]
        for j in range(size):
            weights[j, h] /= whole


@jit.kernel(inline="always", **_OPTIONS)
def _add_by_head(values: np.ndarray, depth: int, out: np.ndarray) -> None:
    for h in range(len(out)):
        out[h] = total(values, (h * depth,), depth)


@jit.kernel(inline="always", **_OPTIONS)
def _spread(by_head: np.ndarray, depth: int, out: np.ndarray) -> None:
    for h in range(len(by_head)):
        for c in range(np.uint32(h * depth), np.uint32((h + 1) * depth)):
            out[c] = by_head[h]


@jit.kernel(**_OPTIONS)
def _scratch(starts: np.ndarray, parts: int, width: int, heads: int) -> tuple[np.ndarray, ...]:
    most = 0
    for k in range(len(starts) - 1):
        most = max(most, starts[k + 1] - starts[k])
    rows, sums = np.empty((most, parts), np.int64), np.empty((most, 3 * width), np.float32)
    return rows, sums, np.empty((most, heads), np.float32), np.empty(width, np.float32)


@jit.kernel(parallel=True, **_OPTIONS)
def forward(given: Given, threads: int, out: np.ndarray) -> None:
    for thread in numba.prange(threads):
        _forward(given, np.int64(thread), threads, out)


@jit.kernel(**_OPTIONS)
def _forward(given: Given, thread: int, threads: int, out: np.ndarray) -> None:
    (qkv, _, starts, signal, _, heads), width = given, out.shape[1]
    rows, sums, weights, wide = _scratch(starts, signal.shape[1], width, heads)
    for window in range(thread, len(starts) - 1, threads):
        first, size = starts[window], starts[window + 1] - starts[window]
        for i in range(first, first + size):
            _weigh(i, first, size, given, rows, sums, weights, wide)
            result = out[i]
            result.fill(0)
            for j in range(size):
                _spread(weights[j], width // heads, wide)
                value, extra = qkv[first + j, 2 * width :], sums[j, 2 * width :]
                for c in range(width):
                    result[c] += wide[c] * (value[c] + extra[c])


@jit.kernel(parallel=True, **_OPTIONS)
def backward(
    given: Given, gradient: np.ndarray, for_qkv: np.ndarray, for_tables: np.ndarray
) -> None:
    """`for_tables` has a copy for each thread. Both it and `for_qkv` start as zeros."""
    for thread in numba.prange(len(for_tables)):
        _backward(given, gradient, for_qkv, for_tables, np.int64(thread))


@jit.kernel(**_OPTIONS)
def _backward(
    given: Given, gradient: np.ndarray, for_qkv: np.ndarray, for_tables: np.ndarray, thread: int
) -> None:
    qkv, _, starts, signal, _, heads = given
    width, depth = gradient.shape[1], gradient.shape[1] // heads
    rows, sums, weights, wide = _scratch(starts, signal.shape[1], width, heads)
    _, changes, for_logits, wide_logits = _scratch(starts, 0, width, heads)
    change, own_tables = changes[0], for_tables[thread]
    for_a, for_b, for_c = change[:width], change[width : 2 * width], change[2 * width :]
    for window in range(thread, len(starts) - 1, len(for_tables)):
        first, size = starts[window], starts[window + 1] - starts[window]
        for i in range(first, first + size):
            _weigh(i, first, size, given, rows, sums, weights, wide)
            query, for_query, arriving = qkv[i], for_qkv[i], gradient[i]
            for j in range(size):
                value, extra = qkv[first + j, 2 * width :], sums[j, 2 * width :]
                for c in range(width):
                    wide[c] = arriving[c] * (value[c] + extra[c])
                _add_by_head(wide, depth, for_logits[j])
            for h in range(heads):  # through the softmax
                mean = np.float32(0)
                for j in range(size):
                    mean += weights[j, h] * for_logits[j, h]
                for j in range(size):
                    for_logits[j, h] = weights[j, h] * (for_logits[j, h] - mean)
            for j in range(size):
                _spread(weights[j], depth, wide)
                _spread(for_logits[j], depth, wide_logits)
                key, a, b = qkv[first + j, width:], sums[j], sums[j, width:]
                for_key, for_value = for_qkv[first + j, width:], for_qkv[first + j, 2 * width :]
                for c in range(width):
                    for_a[c] = wide_logits[c] * query[c]
                    for_query[c] += wide_logits[c] * (key[c] + a[c])
                for c in range(width):
                    for_b[c] = wide_logits[c] * key[c]
                    for_key[c] += wide_logits[c] * (query[c] + b[c])
                for c in range(width):
                    for_c[c] = wide[c] * arriving[c]
                    for_value[c] += for_c[c]
                for part in range(signal.shape[1]):
                    row = own_tables[rows[j, part]]
                    for c in range(len(change)):
                        row[c] += change[c]
