"""Vectorised float32 sums for Numba kernels, always added up in the same order.

`fastmath`'s `reassoc` would vectorise them too, but it lets LLVM reorder a helper each time that it
is linked. A freshly compiled kernel then rounds otherwise than the same one read from the cache.
"""

from functools import reduce
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 8


@intrinsic
def total(_context: Any, a: Any, a_at: Any, count: Any) -> Any:
    """Of the `count` values that follow in memory from the index tuple `a_at`."""
    return numba.float32(a, _index(a), numba.int64), _emit


@intrinsic
def dot(_context: Any, a: Any, a_at: Any, b: Any, b_at: Any, count: Any) -> Any:
    """The same, of two such runs' products."""
    return numba.float32(a, _index(a), b, _index(b), numba.int64), _emit


def _index(array: Any) -> Any:
    return numba.types.UniTuple(numba.int64, array.ndim)


def _emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    *operands, count = arguments
    starts = []
    for kind, array, at in zip(signature.args[:-1:2], operands[::2], operands[1::2], strict=True):
        held, index = (
            context.make_array(kind)(context, builder, array),
            cgutils.unpack_tuple(builder, at),
        )
        starts.append(cgutils.get_item_pointer(context, builder, kind, held, index))

    def add_to(initial: Any, low: Any, high: Any, step: int) -> Any:
        sums, kind = cgutils.alloca_once_value(builder, initial), initial.type.as_pointer()
        with cgutils.for_range_slice(builder, low, high, count.type(step)) as (at, _):
            places = (builder.bitcast(builder.gep(start, [at]), kind) for start in starts)
            term = reduce(builder.fmul, [builder.load(place, align=4) for place in places])
            builder.store(builder.fadd(builder.load(sums), term), sums)
        return builder.load(sums)

    int32, whole = ir.IntType(32), builder.and_(count, count.type(-_LANES))
    lanes = add_to(ir.VectorType(ir.FloatType(), _LANES)(None), count.type(0), whole, _LANES)
    while half := lanes.type.count // 2:
        masks = (ir.VectorType(int32, half)([*range(k, k + half)]) for k in (0, half))
        lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, mask) for mask in masks))
    return add_to(builder.extract_element(lanes, int32(0)), whole, count, 1)
