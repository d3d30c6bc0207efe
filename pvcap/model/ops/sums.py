"""Vectorised float32 sums for Numba kernels, always added up in the same order.

`fastmath`'s `reassoc` would vectorise a plain loop too, but it lets LLVM reorder a function each
time that it is linked. A freshly compiled kernel then rounds otherwise than the same one read from
the cache. So the order is spelled out here in LLVM's intermediate representation (IR):

1. Add the values eight at a time, into eight partial sums.
2. Add the upper half of the partial sums to the lower half, until one is left.
3. Add the remaining values, of which there are under eight, one by one.

Both functions are Numba intrinsics: only a kernel can call them, and a call leaves out `_context`.
"""

from functools import reduce
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 8  # values in one vector


@intrinsic
def ordered_sum(_context: Any, values: Any, start: Any, count: Any) -> Any:
    """Sum values that are consecutive in memory. The plain twin is `np.sum`.

    Args:
        values: A float32 array.
        start: The index of the first value, as a tuple with an entry for each axis.
        count: How many values to sum.
    """
    return numba.float32(values, _index_type(values), numba.int64), _emit_sum


@intrinsic
def ordered_dot(_context: Any, a: Any, a_start: Any, b: Any, b_start: Any, count: Any) -> Any:
    """Take the dot product of two runs of consecutive values. The plain twin is `np.dot`.

    Args:
        a: A float32 array.
        a_start: The index of its first value, as a tuple with an entry for each axis.
        b: Another float32 array, or the same.
        b_start: The index of its first value.
        count: The length of both runs.
    """
    return numba.float32(a, _index_type(a), b, _index_type(b), numba.int64), _emit_sum


def _index_type(array_type: Any) -> Any:
    return numba.types.UniTuple(numba.int64, array_type.ndim)


def _emit_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Write the IR that sums the products of one or more runs.

    A run is a stretch of consecutive values. `arguments` holds an array and a start for each run,
    and then the count.
    """
    count = arguments[-1]
    run_pointers = []
    for i in range(0, len(arguments) - 1, 2):
        array_type = signature.args[i]
        array = context.make_array(array_type)(context, builder, arguments[i])
        start = cgutils.unpack_tuple(builder, arguments[i + 1])
        run_pointers.append(cgutils.get_item_pointer(context, builder, array_type, array, start))

    def accumulate(initial: Any, begin: Any, end: Any, step: int) -> Any:
        """Add the terms from `begin` to `end` to `initial`, which holds `step` floats."""
        accumulator = cgutils.alloca_once_value(builder, initial)
        pointer_type = initial.type.as_pointer()
        with cgutils.for_range_slice(builder, begin, end, count.type(step)) as (position, _):
            factors = []
            for run in run_pointers:
                pointer = builder.bitcast(builder.gep(run, [position]), pointer_type)
                factors.append(builder.load(pointer, align=4))
            term = reduce(builder.fmul, factors)
            builder.store(builder.fadd(builder.load(accumulator), term), accumulator)
        return builder.load(accumulator)

    int32 = ir.IntType(32)

    def take_lanes(vector: Any, begin: int, end: int) -> Any:
        lanes = ir.VectorType(int32, end - begin)(list(range(begin, end)))
        return builder.shuffle_vector(vector, vector, lanes)

    vectorised_count = builder.and_(count, count.type(-_LANES))  # rounded down to whole vectors
    zeros = ir.VectorType(ir.FloatType(), _LANES)(None)
    partial_sums = accumulate(zeros, count.type(0), vectorised_count, _LANES)
    while partial_sums.type.count > 1:
        half = partial_sums.type.count // 2
        lower = take_lanes(partial_sums, 0, half)
        upper = take_lanes(partial_sums, half, 2 * half)
        partial_sums = builder.fadd(lower, upper)
    vectorised_sum = builder.extract_element(partial_sums, int32(0))
    return accumulate(vectorised_sum, vectorised_count, count, 1)
