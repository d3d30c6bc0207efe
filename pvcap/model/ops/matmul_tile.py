"""The innermost loop of the CPU's matrix products, which BLAS libraries call a microkernel.

One call computes a small tile of `out += a @ b`. The tile's sums stay in vector registers for the
whole loop, which Numba's own vectoriser does not manage, so the loop is written in LLVM's
intermediate representation (IR). Rows of `a` and `out` are picked by index. A sparse convolution
therefore gathers, multiplies and scatters in one pass.

The plain twin, for the tile's rows and columns, is `out[out_rows] += a[a_rows] @ b`.
"""

from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from pvcap.runtime.cpu import HAS_AVX512

_LANES = 16 if HAS_AVX512 else 8  # floats in one vector
# A tile of this size takes 12 of AVX2's 16 registers, 24 of AVX-512's 32, and 24 of NEON's 32,
# into which LLVM splits the vectors.
TILE_ROWS = 12 if HAS_AVX512 else 6
"""The height of the tile that `add_tile` computes."""
TILE_COLUMNS = 2 * _LANES
"""The full width of the tile that `add_tile` computes. It has one of half that width too."""


def make_add_tile(num_rows: int, *widths: int) -> Any:
    """Make the microkernel for one height of tile.

    Args:
        num_rows: The tile's height.
        *widths: The tile's widths, ascending. Each must fill whole vectors, as 16 does.

    Returns:
        A Numba intrinsic. Only a kernel can call it, and the call leaves out `_context`.
    """
    emit = partial(_emit_narrowest_tile, num_rows, widths)

    @intrinsic
    def add_tile(
        _context: Any,
        a: Any,
        a_rows: Any,
        a_strides: Any,
        b: Any,
        b_layout: Any,
        out: Any,
        out_rows: Any,
        out_layout: Any,
        first_row: Any,
        depth: Any,
        columns_left: Any,
    ) -> Any:
        """Add one tile of `a @ b` to `out`, indexing all three as flat arrays.

        For the `num_rows` values of i from `first_row`, and every c under the tile's width:

            out[out_rows[i] * out_stride + out_start + c] += Σ over t < depth of
                a[a_rows[i] * a_row_stride + t * a_depth_stride] * b[b_start + t * b_stride + c]

        Args:
            a: The left matrix, float32. If `a` and `b` are int32, each element is a pair of bf16
                values, and the product of two is their dot product. That needs `HAS_BF16_DOT`.
            a_rows: int32 rows of `a` to read.
            a_strides: (a_row_stride, a_depth_stride), in elements.
            b: The right matrix, of the same type as `a`.
            b_layout: (b_start, b_stride), in elements.
            out: The float32 matrix to add to.
            out_rows: int32 rows of `out` to add to.
            out_layout: (out_start, out_stride), in elements.
            first_row: Where the tile starts in `a_rows` and `out_rows`.
            depth: The length of the axis that is summed over.
            columns_left: The tile is the narrowest that has so many columns, or else the widest.
        """
        index = numba.int64
        pair = numba.types.UniTuple(numba.int64, 2)
        operands = a, a_rows, pair, b, pair, out, out_rows, pair
        return numba.void(*operands, index, index, index), emit

    return add_tile


def _emit_narrowest_tile(
    num_rows: int,
    widths: tuple[int, ...],
    context: Any,
    builder: Any,
    signature: Any,
    arguments: Any,
) -> Any:
    """Write the IR that chooses a width by the last argument, `columns_left`."""
    if len(widths) == 1:
        _emit_tile(num_rows, widths[0], context, builder, signature, arguments)
        return context.get_dummy_value()
    columns_left = arguments[-1]
    fits = builder.icmp_signed("<=", columns_left, columns_left.type(widths[0]))
    with builder.if_else(fits) as branches:
        for branch, choices in zip(branches, (widths[:1], widths[1:]), strict=True):
            with branch:
                _emit_narrowest_tile(num_rows, choices, context, builder, signature, arguments)
    return context.get_dummy_value()


def _emit_tile(
    num_rows: int, num_columns: int, context: Any, builder: Any, signature: Any, arguments: Any
) -> None:
    """Write the IR of `add_tile`.

    Python's loops run while compiling, so the IR has them unrolled. Only the loop over `depth`
    remains. `gep` is LLVM's pointer arithmetic.
    """

    def data_pointer(position: int) -> Any:
        array_type = signature.args[position]
        return context.make_array(array_type)(context, builder, arguments[position]).data

    a = data_pointer(0)
    a_rows = data_pointer(1)
    a_row_stride, a_depth_stride = cgutils.unpack_tuple(builder, arguments[2])
    b = data_pointer(3)
    b_start, b_stride = cgutils.unpack_tuple(builder, arguments[4])
    out = data_pointer(5)
    out_rows = data_pointer(6)
    out_start, out_stride = cgutils.unpack_tuple(builder, arguments[7])
    first_row, depth = arguments[8:10]

    int32 = ir.IntType(32)
    int64 = ir.IntType(64)
    float_vector = ir.VectorType(ir.FloatType(), _LANES)
    int_vector = ir.VectorType(int32, _LANES)
    is_bf16 = signature.args[0].dtype == numba.int32
    operand_vector = int_vector if is_bf16 else float_vector

    def multiply_add(left: Any, right: Any, total: Any) -> Any:
        if is_bf16:  # llvmlite has no bf16 type, and LLVM still takes this form with integers
            name = "llvm.x86.avx512bf16.dpbf16ps.512"
            operands = [total, right, left]
        else:
            name = f"llvm.fmuladd.v{_LANES}f32"
            operands = [left, right, total]
        function_type = ir.FunctionType(float_vector, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, operands)

    def broadcast(scalar: Any) -> Any:
        first_lane = builder.insert_element(operand_vector(None), scalar, int32(0))
        return builder.shuffle_vector(first_lane, first_lane, int_vector([0] * _LANES))

    def row_pointers(matrix: Any, rows: Any, stride: Any) -> list[Any]:
        """Point at the start of each of the tile's rows."""
        pointers = []
        for i in range(num_rows):
            row = builder.load(builder.gep(rows, [builder.add(first_row, int64(i))]))
            pointers.append(builder.gep(matrix, [builder.mul(builder.sext(row, int64), stride)]))
        return pointers

    def vector_pointers(base: Any, start: Any, vector_type: Any) -> list[Any]:
        """Point at each of the vectors that make up one row of the tile."""
        pointers = []
        for column in range(0, num_columns, _LANES):
            element = builder.gep(base, [builder.add(start, int64(column))])
            pointers.append(builder.bitcast(element, vector_type.as_pointer()))
        return pointers

    # LLVM turns these stack variables into registers.
    zeros = float_vector([0.0] * _LANES)
    accumulators = [
        [cgutils.alloca_once_value(builder, zeros) for _ in range(num_columns // _LANES)]
        for _ in range(num_rows)
    ]

    # Each turn adds the outer product of one column of `a` and one row of `b`.
    a_row_pointers = row_pointers(a, a_rows, a_row_stride)
    with cgutils.for_range(builder, depth) as loop:
        b_row_start = builder.add(b_start, builder.mul(loop.index, b_stride))
        b_pointers = vector_pointers(b, b_row_start, operand_vector)
        b_vectors = [builder.load(pointer, align=4) for pointer in b_pointers]
        for a_row, row_accumulators in zip(a_row_pointers, accumulators, strict=True):
            a_element = builder.load(builder.gep(a_row, [builder.mul(loop.index, a_depth_stride)]))
            a_vector = broadcast(a_element)
            for b_vector, accumulator in zip(b_vectors, row_accumulators, strict=True):
                updated = multiply_add(a_vector, b_vector, builder.load(accumulator))
                builder.store(updated, accumulator)

    out_row_pointers = row_pointers(out, out_rows, out_stride)
    for out_row, row_accumulators in zip(out_row_pointers, accumulators, strict=True):
        out_pointers = vector_pointers(out_row, out_start, float_vector)
        for pointer, accumulator in zip(out_pointers, row_accumulators, strict=True):
            updated = builder.fadd(builder.load(pointer, align=4), builder.load(accumulator))
            builder.store(updated, pointer, align=4)


add_tile = make_add_tile(TILE_ROWS, TILE_COLUMNS // 2, TILE_COLUMNS)
"""The microkernel of the sparse convolutions."""
