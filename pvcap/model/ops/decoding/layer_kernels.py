"""A transformer's layers on one thread, for rows few enough to stay in its cache.

Each layer computes the same as the function of its name in `torch.nn.functional`. All arrays are
float32. Only other kernels can call these.

Activations lie in padded arrays from `scratch`, so that a matrix product needs only whole tiles.
A tile is the block of the output, `_TILE_ROWS` by `PANEL_COLUMNS`, that `_add_tile` computes.
A linear layer is packed as panels of the shape (panels, inputs + 1, PANEL_COLUMNS). Each panel
holds the transposed weight of `PANEL_COLUMNS` outputs, with their bias as its last row.

Counters are unsigned, or the check for a negative index stops a loop from being vectorised.
"""

from typing import Any

import numpy as np

from pvcap.model.ops.matmul_tile import make_add_tile
from pvcap.model.ops.sums import ordered_dot, ordered_sum
from pvcap.runtime import jit
from pvcap.runtime.cpu import HAS_AVX512

PANEL_COLUMNS = 64 if HAS_AVX512 else 16
"""The number of outputs in one panel of a linear layer, which is the width of a tile."""
KERNEL_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
"""Numba's options for decoding: no checks for division by zero, and fused multiply-adds."""
INNER_KERNEL_OPTIONS: dict[str, Any] = KERNEL_OPTIONS | {"no_cpython_wrapper": True}
"""The same for a kernel that Python never calls, which compiles sooner without its wrappers."""

# The search for a maximum is vectorised only if NaN and the sign of zero can be ignored.
_SOFTMAX_OPTIONS: dict[str, Any] = INNER_KERNEL_OPTIONS | {"fastmath": {"contract", "nsz", "nnan"}}

_TILE_ROWS = 6
_CACHE_LINE_FLOATS = 16
_LAYER_NORM_EPS = 1e-5  # torch's default
_GELU_SLOPE = (8 / np.pi) ** 0.5
_GELU_CUBIC = 0.044715
_MAX_EXP_ARGUMENT = 60  # `_exp` clips to plus or minus this, well within float32's range
_FLOAT32_EXPONENT_BIAS = 127
_FLOAT32_MANTISSA_BITS = 23

_add_tile = make_add_tile(_TILE_ROWS, PANEL_COLUMNS)


@jit.kernel(**INNER_KERNEL_OPTIONS)
def scratch(num_rows: int, num_columns: int) -> np.ndarray:
    """Allocate zeros for activations, rounded up to whole tiles.

    Each row has a spare cache line, so that rows a power of two long don't share cache sets.

    Args:
        num_rows: The number of rows that will be used.
        num_columns: The number of columns that will be used.
    """
    padded_rows = -(-num_rows // _TILE_ROWS) * _TILE_ROWS
    padded_columns = -(-num_columns // PANEL_COLUMNS) * PANEL_COLUMNS
    return np.zeros((padded_rows, padded_columns + _CACHE_LINE_FLOATS), np.float32)


@jit.kernel(**INNER_KERNEL_OPTIONS)
def copy_into(source: np.ndarray, out: np.ndarray) -> None:
    """Copy a matrix into the top left corner of another.

    Args:
        source: The matrix to copy.
        out: A matrix that is at least as large.
    """
    for row in range(len(source)):
        for c in range(np.uint64(source.shape[1])):
            out[row, c] = source[row, c]


@jit.kernel(**INNER_KERNEL_OPTIONS)
def linear(x: np.ndarray, panels: np.ndarray, out: np.ndarray, accumulate: bool) -> None:
    """Apply a linear layer to every row.

    Args:
        x: The input, from `scratch`.
        panels: (panels, inputs + 1, PANEL_COLUMNS) packed weight and bias.
        out: The output, from `scratch`, with as many rows as `x`.
        accumulate: Whether to add to `out`, as a residual connection does, or to overwrite it.
    """
    num_inputs = panels.shape[1] - 1
    rows = np.empty(len(x), np.int32)
    for row in range(len(x)):
        rows[row] = row
    for panel in range(len(panels)):
        panel_start = panel * (num_inputs + 1) * PANEL_COLUMNS
        first_column = np.uint64(panel * PANEL_COLUMNS)
        for first_row in range(0, len(x), _TILE_ROWS):
            for row in range(np.uint64(first_row), np.uint64(first_row + _TILE_ROWS)):
                for c in range(np.uint64(PANEL_COLUMNS)):
                    initial = out[row, first_column + c] if accumulate else np.float32(0)
                    bias = panels[panel, num_inputs, c]
                    out[row, first_column + c] = initial + bias
            _add_tile(
                a=x,
                a_rows=rows,
                a_strides=(x.shape[1], 1),
                b=panels,
                b_layout=(panel_start, PANEL_COLUMNS),
                out=out,
                out_rows=rows,
                out_layout=(panel * PANEL_COLUMNS, out.shape[1]),
                first_row=first_row,
                depth=num_inputs,
                columns_left=PANEL_COLUMNS,
            )


@jit.kernel(**INNER_KERNEL_OPTIONS)
def layer_norm(x: np.ndarray, scale_and_shift: np.ndarray, out: np.ndarray) -> None:
    """Normalise the first D columns of every row.

    Args:
        x: The input.
        scale_and_shift: (2, D) weight and bias.
        out: The output, with as many rows as `x`.
    """
    width = np.uint64(scale_and_shift.shape[1])
    for row in range(len(x)):
        mean = ordered_sum(x, (row, 0), width) / np.float32(width)
        for c in range(width):
            out[row, c] = x[row, c] - mean
        variance = ordered_dot(out, (row, 0), out, (row, 0), width) / np.float32(width)
        inverse_std = np.float32(1) / np.sqrt(variance + np.float32(_LAYER_NORM_EPS))
        for c in range(width):
            out[row, c] = out[row, c] * inverse_std * scale_and_shift[0, c] + scale_and_shift[1, c]


@jit.kernel(**INNER_KERNEL_OPTIONS)
def relu(x: np.ndarray) -> None:
    """Apply ReLU.

    Args:
        x: A matrix, which is changed in place.
    """
    for row in range(len(x)):
        for c in range(np.uint64(x.shape[1])):
            x[row, c] = np.float32(0) if x[row, c] < 0 else x[row, c]


@jit.kernel(**INNER_KERNEL_OPTIONS)
def gelu(x: np.ndarray) -> None:
    """Apply GELU's tanh approximation, rewritten as `x * sigmoid(√(8 / π) (x + 0.044715 x³))`.

    Args:
        x: A matrix, which is changed in place.
    """
    for row in range(len(x)):
        for c in range(np.uint64(x.shape[1])):
            value = x[row, c]
            cubic = value + np.float32(_GELU_CUBIC) * value * value * value
            x[row, c] = value / (np.float32(1) + _exp(np.float32(-_GELU_SLOPE) * cubic))


@jit.kernel(**_SOFTMAX_OPTIONS)
def softmax(logits: np.ndarray, row: int, num_columns: int, out: np.ndarray) -> float:
    """Take the softmax of one row.

    Args:
        logits: A matrix of logits.
        row: The row to read from `logits`, and to write to `out`.
        num_columns: How many of the row's columns count.
        out: A matrix, which receives the probabilities.

    Returns:
        The log-sum-exp of those logits.
    """
    max_logit = logits[row, 0]
    for c in range(np.uint64(num_columns)):
        max_logit = logits[row, c] if logits[row, c] > max_logit else max_logit
    for c in range(np.uint64(num_columns)):
        out[row, c] = _exp(logits[row, c] - max_logit)
    exp_sum = ordered_sum(out, (row, 0), num_columns)
    scale = np.float32(1) / exp_sum
    for c in range(np.uint64(num_columns)):
        out[row, c] *= scale
    return max_logit + np.log(exp_sum)


@jit.kernel(**INNER_KERNEL_OPTIONS)
def _exp(x: np.float32) -> np.float32:
    """The exponential, to float32's precision between ±60. Unlike `np.exp`, it is vectorised.

    With x = n log 2 + r, it is 2ⁿ exp(r). The remainder r is small enough for a Taylor series, and
    2ⁿ is made by writing n into a float's exponent.
    """
    x = min(max(x, np.float32(-_MAX_EXP_ARGUMENT)), np.float32(_MAX_EXP_ARGUMENT))
    n = np.floor(x * np.float32(1 / np.log(2)) + np.float32(0.5))
    r = x - n * np.float32(np.log(2))
    series = np.float32(1 / 120) + r * np.float32(1 / 720)
    series = np.float32(1 / 24) + r * series
    series = np.float32(1 / 6) + r * series
    series = np.float32(1 / 2) + r * series
    series = np.float32(1) + r * series
    series = np.float32(1) + r * series
    power_bits = np.int32((np.int32(n) + _FLOAT32_EXPONENT_BIAS) << _FLOAT32_MANTISSA_BITS)
    return series * power_bits.view(np.float32)
