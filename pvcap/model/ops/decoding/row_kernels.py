"""A transformer's arithmetic on one thread, for rows few enough to stay in its cache.

A matrix is held as panels, (column groups, inputs + 1, COLUMNS), with its bias as the last input.
Counters are unsigned, or the check for a negative index stops a loop from being vectorised.
"""

import numpy as np

from pvcap.model.ops.sparse.tile import AVX512, tile
from pvcap.model.ops.sums import dot, total
from pvcap.runtime import jit

ROWS, COLUMNS = 6, 64 if AVX512 else 16
OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
INNER = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_add_tile, _F, _U = tile(ROWS, COLUMNS), np.float32, np.uint64


@jit.kernel(**INNER)
def scratch(count: int, width: int) -> np.ndarray:
    """Room for whole tiles, and more, so that rows a power of two long don't share cache sets."""
    return np.zeros((-(-count // ROWS) * ROWS, -(-width // COLUMNS) * COLUMNS + 16), _F)


@jit.kernel(**INNER)
def affine(x: np.ndarray, panels: np.ndarray, out: np.ndarray, add: bool) -> None:
    """Between two `scratch` arrays. The result replaces `out`, unless it is to `add` to it."""
    inputs, rows = panels.shape[1] - 1, np.empty(len(x), np.int32)
    for row in range(len(x)):
        rows[row] = row
    for group in range(len(panels)):
        panel, start = (group * (inputs + 1) * COLUMNS, COLUMNS), _U(group * COLUMNS)
        for first in range(0, len(x), ROWS):
            for row in range(_U(first), _U(first + ROWS)):
                for c in range(_U(COLUMNS)):
                    kept = out[row, start + c] if add else _F(0)
                    out[row, start + c] = kept + panels[group, inputs, c]
            columns = (group * COLUMNS, out.shape[1])
            _add_tile(x, rows, (x.shape[1], 1), panels, panel, out, rows, columns, first, inputs)


@jit.kernel(**INNER)
def copy(source: np.ndarray, out: np.ndarray) -> None:
    """Into the corner of an array that is at least as large."""
    for row in range(len(source)):
        for c in range(_U(source.shape[1])):
            out[row, c] = source[row, c]


@jit.kernel(**INNER)
def layer_norm(x: np.ndarray, norm: np.ndarray, out: np.ndarray) -> None:
    """`norm` is a scale over a shift."""
    width = _U(norm.shape[1])
    for row in range(len(x)):
        mean = total(x, (row, 0), width) / _F(width)
        for c in range(width):
            out[row, c] = x[row, c] - mean
        spread = dot(out, (row, 0), out, (row, 0), width)
        scale = _F(1) / np.sqrt(spread / _F(width) + _F(1e-5))
        for c in range(width):
            out[row, c] = out[row, c] * scale * norm[0, c] + norm[1, c]


@jit.kernel(**INNER)
def relu(x: np.ndarray) -> None:
    for row in range(len(x)):
        for c in range(_U(x.shape[1])):
            x[row, c] = _F(0) if x[row, c] < 0 else x[row, c]


@jit.kernel(**INNER)
def gelu(x: np.ndarray) -> None:
    """In its tanh form, which is x times a logistic function."""
    for row in range(len(x)):
        for c in range(_U(x.shape[1])):
            own = x[row, c]
            inner = _F(-((8 / np.pi) ** 0.5)) * (own + _F(0.044715) * own * own * own)
            x[row, c] = own / (_F(1) + _exp(inner))


@jit.kernel(**INNER | {"fastmath": {"contract", "nsz", "nnan"}})
def softmax(logits: np.ndarray, row: int, size: int, out: np.ndarray) -> float:
    """Of a row's first `size`, into that row of `out`. It returns their log-sum-exp."""
    top = logits[row, 0]
    for c in range(_U(size)):
        top = logits[row, c] if logits[row, c] > top else top
    for c in range(_U(size)):
        out[row, c] = _exp(logits[row, c] - top)
    whole = total(out, (row, 0), size)
    scale = _F(1) / whole
    for c in range(_U(size)):
        out[row, c] *= scale
    return top + np.log(whole)


@jit.kernel(**INNER)
def _exp(x: np.float32) -> np.float32:
    """To float32's precision between ±60. Unlike `np.exp`, it is vectorised."""
    x = min(max(x, _F(-60)), _F(60))
    power = np.floor(x * _F(1 / np.log(2)) + _F(0.5))
    rest = x - power * _F(np.log(2))
    series = _F(1 / 6) + rest * (_F(1 / 24) + rest * (_F(1 / 120) + rest * _F(1 / 720)))
    series = _F(1) + rest * (_F(1) + rest * (_F(1 / 2) + rest * series))
    return series * np.int32((np.int32(power) + 127) << 23).view(_F)
