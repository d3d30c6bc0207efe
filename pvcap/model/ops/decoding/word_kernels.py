"""One step of decoding on a CPU. `CaptionHead` is its twin, and names the shapes.

A thread takes a share of the objects through every layer, so none waits for another.
"""

from typing import NamedTuple

import numba
import numpy as np

from pvcap.model.ops.decoding.row_kernels import (
    COLUMNS,
    INNER,
    OPTIONS,
    affine,
    copy,
    gelu,
    layer_norm,
    relu,
    scratch,
    softmax,
)
from pvcap.model.ops.sums import dot
from pvcap.runtime import jit

_F, _U = np.float32, np.uint64


class Weights(NamedTuple):
    norms: np.ndarray
    """(3 * layers + 1, 2, D), in the order of use. The rest are panels."""
    context_in: np.ndarray
    context_on: np.ndarray
    vocabulary: np.ndarray
    word_keys: np.ndarray
    """From here on, each has the layers in front."""
    word_out: np.ndarray
    context_query: np.ndarray
    context_keys: np.ndarray
    context_out: np.ndarray
    widen: np.ndarray
    narrow: np.ndarray


class Memory(NamedTuple):
    context: np.ndarray
    """(B, K, inputs). The first step makes the next two from it."""
    keys: np.ndarray
    """(B, layers, H) panels, of D / H inputs and K columns. They start as zeros."""
    values: np.ndarray
    """The same, of K inputs and D / H columns."""
    words: np.ndarray
    """(places, layers, 2 * D): the keys and values of every word that any beam has had."""


@jit.kernel(parallel=True, **OPTIONS)
def step(
    x: np.ndarray,
    objects: np.ndarray,
    past: np.ndarray,
    weights: Weights,
    memory: Memory,
    shares: int,
    out: np.ndarray,
) -> None:
    """From each beam's newest word, (B * W, D), the next one's log-probabilities.

    `objects`, (B,), are rows of the memory, and `past`, (B * W, T), are each beam's places in it.
    """
    for share in numba.prange(shares):
        _step(x, objects, past, weights, memory, np.int64(share), shares, out)


@jit.kernel(**INNER)
def _step(
    words: np.ndarray,
    objects: np.ndarray,
    past: np.ndarray,
    weights: Weights,
    memory: Memory,
    share: int,
    shares: int,
    out: np.ndarray,
) -> None:
    low, high = len(objects) * share // shares, len(objects) * (share + 1) // shares
    if low == high:
        return
    beams, width, heads = len(words) // len(objects), words.shape[1], memory.keys.shape[2]
    objects, past, count = objects[low:high], past[low * beams : high * beams], (high - low) * beams
    if past.shape[1] == 1:
        _remember(objects, weights, memory)

    x, y, wide = scratch(count, width), scratch(count, width), scratch(count, 4 * width)
    replace, add = np.bool_(False), np.bool_(True)  # each literal would be compiled apart
    copy(words[low * beams : high * beams], x)
    for layer in range(len(weights.widen)):
        layer_norm(x, weights.norms[3 * layer], y)
        affine(y, weights.word_keys[layer], wide, replace)
        _attend_to_words(wide, memory.words, layer, past, heads, y)
        affine(y, weights.word_out[layer], x, add)
        layer_norm(x, weights.norms[3 * layer + 1], y)
        affine(y, weights.context_query[layer], wide, replace)
        _attend_to_context(wide, memory, layer, objects, beams, y)
        affine(y, weights.context_out[layer], x, add)
        layer_norm(x, weights.norms[3 * layer + 2], y)
        affine(y, weights.widen[layer], wide, replace)
        gelu(wide)
        affine(wide, weights.narrow[layer], x, add)
    layer_norm(x, weights.norms[-1], y)
    logits, out = scratch(count, out.shape[1]), out[low * beams : high * beams]
    affine(y, weights.vocabulary, logits, replace)
    for row in range(count):
        whole = softmax(logits, row, out.shape[1], out)
        for c in range(_U(out.shape[1])):
            out[row, c] = logits[row, c] - whole


@jit.kernel(**INNER)
def _remember(objects: np.ndarray, weights: Weights, memory: Memory) -> None:
    (_, size, inputs), width = memory.context.shape, weights.norms.shape[2]
    given, x, both = scratch(size, inputs), scratch(size, width), scratch(size, 2 * width)
    depth, replace, columns = _U(memory.keys.shape[4] - 1), np.bool_(False), _U(COLUMNS)
    for own in objects:
        copy(memory.context[own], given)
        affine(given, weights.context_in, both, replace)
        relu(both)
        affine(both, weights.context_on, x, replace)
        relu(x)
        for layer in range(len(weights.context_keys)):
            affine(x, weights.context_keys[layer], both, replace)
            for h in range(_U(memory.keys.shape[2])):
                keys, values = memory.keys[own, layer, h], memory.values[own, layer, h]
                for k in range(_U(size)):
                    for c in range(depth):
                        keys[k // columns, c, k % columns] = both[k, h * depth + c]
                        values[c // columns, k, c % columns] = both[k, _U(width) + h * depth + c]


@jit.kernel(**INNER)
def _attend_to_words(
    projected: np.ndarray,
    words: np.ndarray,
    layer: int,
    past: np.ndarray,
    heads: int,
    out: np.ndarray,
) -> None:
    """`projected` has queries, keys and values. The last two go to each beam's newest place."""
    width, length = _U(words.shape[2] // 2), past.shape[1]
    depth, odds, shares = width // _U(heads), scratch(heads, length), scratch(heads, length)
    scale = _F(depth**-0.5)
    for row in range(len(past)):
        for c in range(width + width):
            words[past[row, -1], layer, c] = projected[row, width + c]
        for t in range(length):
            place = _U(past[row, t])
            for h in range(_U(heads)):
                query, key = (row, h * depth), (place, layer, h * depth)
                odds[h, t] = dot(projected, query, words, key, depth) * scale
        for h in range(heads):
            softmax(odds, h, length, shares)
        for c in range(width):
            out[row, c] = 0
        for t in range(length):
            place = _U(past[row, t])
            for h in range(_U(heads)):
                share = shares[h, t]
                for c in range(depth):
                    out[row, h * depth + c] += share * words[place, layer, width + h * depth + c]


@jit.kernel(**INNER)
def _attend_to_context(
    queries: np.ndarray,
    memory: Memory,
    layer: int,
    objects: np.ndarray,
    beams: int,
    out: np.ndarray,
) -> None:
    size, depth = memory.values.shape[4] - 1, memory.keys.shape[4] - 1
    head, odds, shares = scratch(beams, depth), scratch(beams, size), scratch(beams, size)
    scale, replace = _F(depth**-0.5), np.bool_(False)
    for k in range(len(objects)):
        for h in range(memory.keys.shape[2]):
            first = _U(h * depth)
            for beam in range(beams):
                for c in range(_U(depth)):
                    head[beam, c] = queries[k * beams + beam, first + c] * scale
            affine(head, memory.keys[objects[k], layer, h], odds, replace)
            for beam in range(beams):
                softmax(odds, beam, size, shares)
            affine(shares, memory.values[objects[k], layer, h], head, replace)
            for beam in range(beams):
                for c in range(_U(depth)):
                    out[k * beams + beam, first + c] = head[beam, c]


@jit.kernel(**OPTIONS)
def likeliest(
    scores: np.ndarray, sums: np.ndarray, low: int, high: int, best: np.ndarray, chosen: np.ndarray
) -> None:
    """The top of each object's `scores + sums`, among the words from `low` to `high`.

    `best` starts as -inf, and `chosen` counts through the object's beams and their words.
    """
    for own in range(len(scores)):
        for beam in range(scores.shape[1]):
            odds, so_far = scores[own, beam], sums[own, beam]
            for first in range(low, high, 128):
                words = range(_U(first), _U(min(first + 128, high)))
                least, better = best[own, -1], False
                for word in words:  # this one is vectorised, and most blocks stop here
                    better |= odds[word] + so_far > least
                if not better:
                    continue
                for word in words:
                    total, k = odds[word] + so_far, best.shape[1] - 1
                    if total > best[own, k]:
                        while k and total > best[own, k - 1]:
                            best[own, k], chosen[own, k] = best[own, k - 1], chosen[own, k - 1]
                            k -= 1
                        best[own, k], chosen[own, k] = total, beam * len(odds) + np.int64(word)
