"""The CUDA back end: gather, product and scatter fused in one Triton kernel, over pair lists.

Sums are atomic, so results vary between runs by rounding. Like cuDNN's convolutions, products
are in TF32 unless `torch.backends.cudnn.allow_tf32` is off, and under autocast in bf16 or fp16.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from pvcap.model.ops.sparse.fused import FusedBackend
from pvcap.model.ops.sparse.grid import Pairs

_TILE = 128  # pairs per program
_RUN = 2048  # pairs per program of the weight gradient
_STEP = 32  # along the axis that a product sums over


class TritonBackend(FusedBackend):
    name = "triton"
    half_types = (torch.bfloat16, torch.float16)

    def product(self, x: Tensor, weight: Tensor, pairs: Pairs) -> Tensor:
        _, inputs, outputs = weight.shape
        out = x.new_zeros(pairs.outputs, outputs, dtype=torch.float32)
        by_output = weight.mT.contiguous()  # TF32 products are twice as fast with this order
        pieces, columns = _pieces(pairs, _TILE), _block(outputs)
        with torch.cuda.device_of(x):
            _product[len(pieces), triton.cdiv(outputs, columns)](
                *(x, by_output, out, pairs.sources, pairs.targets, pieces),
                *(inputs, outputs, _TILE, min(_STEP, _block(inputs)), columns, _precision()),
            )
        return out

    def weight_gradient(self, x: Tensor, gradient: Tensor, pairs: Pairs) -> Tensor:
        inputs, outputs = x.shape[1], gradient.shape[1]
        out = x.new_zeros(len(pairs.counts), inputs, outputs, dtype=torch.float32)
        pieces, rows, columns = _pieces(pairs, _RUN), _block(inputs), _block(outputs)
        with torch.cuda.device_of(x):
            _weight_gradient[len(pieces), triton.cdiv(inputs, rows), triton.cdiv(outputs, columns)](
                *(x, gradient, out, pairs.sources, pairs.targets, pieces),
                *(inputs, outputs, _STEP, rows, columns, _precision()),
            )
        return out


def _precision() -> str:
    return "tf32" if torch.backends.cudnn.allow_tf32 else "tf32x3"


def _block(channels: int) -> int:
    """The widest block that wastes no more than a third of its work."""
    fits = (size for size in (128, 64, 32) if 3 * channels >= 2 * size * -(-channels // size))
    return next(fits, 16)


def _pieces(pairs: Pairs, size: int) -> Tensor:
    """(programs, 3): each program's offset, first pair and end. A piece is within one offset."""
    if size not in pairs.cache:
        ends, per_offset = np.cumsum(pairs.counts), -(-np.array(pairs.counts) // size)
        offset = np.arange(len(ends)).repeat(per_offset)
        rank = np.arange(len(offset)) - (per_offset.cumsum() - per_offset)[offset]
        first = (ends - pairs.counts)[offset] + rank * size
        table = torch.from_numpy(
            np.stack([offset, first, np.minimum(first + size, ends[offset])], 1)
        )
        pairs.cache[size] = table.to(pairs.sources.device, non_blocking=True)
    return pairs.cache[size]


@triton.jit
def _product(
    x: tl.tensor,
    weight: tl.tensor,
    out: tl.tensor,
    sources: tl.tensor,
    targets: tl.tensor,
    pieces: tl.tensor,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    piece = pieces + 3 * tl.program_id(0)
    pair = tl.load(piece + 1) + tl.arange(0, TILE)
    real = pair < tl.load(piece + 2)
    source = tl.load(sources + pair, real, 0).to(tl.int64)[:, None]
    column = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    kernel = weight + tl.load(piece) * (INPUTS * OUTPUTS)
    sums = tl.zeros((TILE, COLUMNS), tl.float32)
    for start in range(0, INPUTS, STEP):
        channel = start + tl.arange(0, STEP)
        left = tl.load(x + source * INPUTS + channel[None, :], channel[None, :] < INPUTS, 0.0)
        inside = (channel[:, None] < INPUTS) & (column < OUTPUTS)
        right = tl.load(kernel + column * INPUTS + channel[:, None], inside, 0.0)
        sums = tl.dot(left, right, sums, input_precision=PRECISION)
    target = tl.load(targets + pair, real, 0).to(tl.int64)[:, None]
    tl.atomic_add(
        out + target * OUTPUTS + column, sums, real[:, None] & (column < OUTPUTS), "relaxed"
    )


@triton.jit
def _weight_gradient(
    x: tl.tensor,
    gradient: tl.tensor,
    out: tl.tensor,
    sources: tl.tensor,
    targets: tl.tensor,
    pieces: tl.tensor,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    piece = pieces + 3 * tl.program_id(0)
    end = tl.load(piece + 2)
    row = (tl.program_id(1) * ROWS + tl.arange(0, ROWS))[:, None]
    column = (tl.program_id(2) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(tl.load(piece + 1), end, STEP):
        pair = start + tl.arange(0, STEP)
        real = pair < end
        source = tl.load(sources + pair, real, 0).to(tl.int64)[None, :]
        target = tl.load(targets + pair, real, 0).to(tl.int64)[:, None]
        left = tl.load(x + source * INPUTS + row, real[None, :] & (row < INPUTS), 0.0)
        right = tl.load(
            gradient + target * OUTPUTS + column, real[:, None] & (column < OUTPUTS), 0.0
        )
        sums = tl.dot(left, right, sums, input_precision=PRECISION)
    kernel = out + tl.load(piece) * (INPUTS * OUTPUTS)
    tl.atomic_add(
        kernel + row * OUTPUTS + column, sums, (row < INPUTS) & (column < OUTPUTS), "relaxed"
    )
