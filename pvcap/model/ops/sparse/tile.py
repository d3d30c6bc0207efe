"""The innermost loop of our matrix products, written in LLVM's vector types.

A tile of sums stays in registers, which Numba's own vectoriser does not manage. ROWS by COLUMNS
take 12 of AVX2's 16, 12 of AVX-512's 32, and 24 of NEON's 32, into which LLVM splits the vectors.
"""

from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_FEATURES = numba.config.CPU_FEATURES
_FEATURES = get_host_cpu_features() if _FEATURES is None else _FEATURES
AVX512 = "+avx512f" in _FEATURES
BF16_DOT = AVX512 and "+avx512bf16" in _FEATURES
"""Whether one instruction multiplies pairs of bf16 values, and adds both products to a sum."""
ROWS, COLUMNS, _LANES = (12, 16, 16) if AVX512 else (6, 16, 8)


def tile(rows: int, columns: int) -> Any:
    """The function that adds a tile of that size. Its `columns` must fill whole vectors."""
    emit = partial(_emit, rows, columns)

    @intrinsic
    def add_tile(
        _context: Any,
        a: Any,
        a_rows: Any,
        a_strides: Any,
        b: Any,
        b_place: Any,
        out: Any,
        out_rows: Any,
        out_place: Any,
        first: Any,
        depth: Any,
    ) -> Any:
        """For the `rows` values of i from `first`, and every c under `columns`, in flat float32:

        out[out_rows[i] * out_stride + out_start + c] +=
            Σ over t < depth of  a[a_rows[i] * a_row + t * a_step] * b[b_start + t * b_step + c]

        If `a` and `b` are int32, each element is a pair of bf16 values, and the product of two is
        their dot product. That needs `BF16_DOT`.

        `a_strides` is (a_row, a_step), `b_place` is (b_start, b_step), and `out_place` is
        (out_start, out_stride).
        """
        index, pair = numba.int64, numba.types.UniTuple(numba.int64, 2)
        return numba.void(a, a_rows, pair, b, pair, out, out_rows, pair, index, index), emit

    return add_tile


def _emit(
    height: int, width: int, context: Any, builder: Any, signature: Any, arguments: Any
) -> Any:
    a, a_rows, b, out, out_rows = (
        context.make_array(signature.args[i])(context, builder, arguments[i]).data
        for i in (0, 1, 3, 5, 6)
    )
    (a_row, a_step), (b_start, b_step), (out_start, out_stride) = (
        cgutils.unpack_tuple(builder, arguments[i]) for i in (2, 4, 7)
    )
    first, depth = arguments[8:]
    int32, int64, vector = ir.IntType(32), ir.IntType(64), ir.VectorType(ir.FloatType(), _LANES)
    paired = signature.args[0].dtype == numba.int32
    operand = ir.VectorType(int32, _LANES) if paired else vector

    def multiply_add(left: Any, right: Any, total: Any) -> Any:
        if paired:  # llvmlite has no bf16 type, and LLVM still takes this form with integers
            name, values = "llvm.x86.avx512bf16.dpbf16ps.512", [total, right, left]
        else:
            name, values = f"llvm.fmuladd.v{_LANES}f32", [left, right, total]
        kind = ir.FunctionType(vector, [value.type for value in values])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    def row_starts(base: Any, rows: Any, stride: Any) -> list[Any]:
        entries = (builder.gep(rows, [builder.add(first, int64(i))]) for i in range(height))
        numbers = (builder.sext(builder.load(entry), int64) for entry in entries)
        return [builder.gep(base, [builder.mul(number, stride)]) for number in numbers]

    def vectors(base: Any, start: Any, kind: Any) -> list[Any]:
        places = (builder.add(start, int64(lane)) for lane in range(0, width, _LANES))
        return [builder.bitcast(builder.gep(base, [at]), kind.as_pointer()) for at in places]

    zero = vector([0.0] * _LANES)
    sums = [
        [cgutils.alloca_once_value(builder, zero) for _ in range(width // _LANES)]
        for _ in range(height)
    ]
    lefts = row_starts(a, a_rows, a_row)
    with cgutils.for_range(builder, depth) as loop:
        b_at = builder.add(b_start, builder.mul(loop.index, b_step))
        rights = [builder.load(pointer, align=4) for pointer in vectors(b, b_at, operand)]
        for left, row_sums in zip(lefts, sums, strict=True):
            scalar = builder.load(builder.gep(left, [builder.mul(loop.index, a_step)]))
            lane = builder.insert_element(operand(None), scalar, int32(0))
            spread = builder.shuffle_vector(lane, lane, ir.VectorType(int32, _LANES)([0] * _LANES))
            for right, total in zip(rights, row_sums, strict=True):
                builder.store(multiply_add(spread, right, builder.load(total)), total)
    for row, row_sums in zip(row_starts(out, out_rows, out_stride), sums, strict=True):
        for pointer, total in zip(vectors(row, out_start, vector), row_sums, strict=True):
            updated = builder.fadd(builder.load(pointer, align=4), builder.load(total))
            builder.store(updated, pointer, align=4)
    return context.get_dummy_value()


add_tile = tile(ROWS, COLUMNS)
