"""Every Triton kernel compiles for Ampere and Hopper, which takes no GPU."""

import os
import subprocess
import sys

import pytest

# It runs in another process, since this one has Triton's interpreter turned on.
SCRIPT = """
import sys
import triton
from triton.backends.compiler import GPUTarget
from pvcap.model.ops.points.triton_kernels import _ball_query_kernel, _farthest_point_kernel
from pvcap.model.ops.sparse import pair_lists
from pvcap.model.ops.sparse.epilogue import _finish_kernel
from pvcap.model.ops.sparse.neighbour_table import _table_kernel
from pvcap.model.ops.sparse.sorted_backend import _sorted_kernel
from pvcap.model.ops.sparse.triton_backend import _forward_kernel, _weight_gradient_kernel

ARCHITECTURE = int(sys.argv[1])

def compile_to_ptx(kernel, types, constants, **options):
    constants = {name: constants[name] for name in kernel.arg_names if name in constants}
    types = types | dict.fromkeys(constants, "constexpr")
    signature = {name: types.get(name, "i32") for name in kernel.arg_names}
    pointers = [index for index, kind in enumerate(signature.values()) if kind[0] == "*"]
    aligned = {(index,): [["tt.divisibility", 16]] for index in pointers}  # as torch's tensors are
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", ARCHITECTURE, 32), options)
    assert compiled.asm["cubin"]
    assert compiled.metadata.shared <= 99 * 1024, "too much shared memory for an RTX 30 or 40"
    return compiled.asm["ptx"]

def uses_tensor_cores(ptx, operand):
    return any("mma" in line and operand in line for line in ptx.splitlines())

types = {"out": "*i64", "squared_radius": "fp32"}
types |= dict.fromkeys(["coordinates", "nearest_squared", "centres"], "*fp32")
compile_to_ptx(_farthest_point_kernel, types, {"BLOCK_POINTS": 8192}, num_warps=16)
compile_to_ptx(_ball_query_kernel, types, {"BLOCK_NEIGHBOURS": 64, "BLOCK_POINTS": 1024})

longs = "neighbour_keys centre_keys block_starts offset_starts first_row_of_group matrix_starts"
ints = "neighbour_rows centre_rows neighbours masks parents child_masks input_rows output_rows"
norm = "norm_weight norm_bias norm_mean norm_variance".split()
types = dict.fromkeys([*longs.split(), "segments", "order"], "*i64")
types |= dict.fromkeys(ints.split(), "*i32") | {"norm_eps": "fp32"}
types |= dict.fromkeys([*norm, "partial_sums", "grad_weight", "out", "residual"], "*fp32")
search = {"KERNEL_SIZE": 3, "STRIDE": 1, "BLOCK": 256, "BLOCK_CENTRES": 32, "BLOCK_COLUMNS": 16}
compile_to_ptx(pair_lists._pairs_kernel, types, search)
compile_to_ptx(pair_lists._pairs_kernel, types, search | dict.fromkeys(ints.split()))
compile_to_ptx(pair_lists._group_starts_kernel, types, search)
compile_to_ptx(pair_lists._segments_kernel, types, search | {"SEGMENT_PAIRS": 128})
compile_to_ptx(_table_kernel, types, search | {"STRIDE": 3})
compile_to_ptx(_finish_kernel, types, {"CHANNELS": 48, "BLOCK": 1024})

constants = {"IN_CHANNELS": 48, "OUT_CHANNELS": 64, "BLOCK_OUT": 64, "PRECISION": "tf32"}
constants |= {"MATRIX_STRIDE": 48 * 64, "IN_STRIDE": 1, "OUT_STRIDE": 48}
kernels = [
    (_forward_kernel, {"BLOCK_PAIRS": 128, "BLOCK_IN": 32}),
    (_weight_gradient_kernel, {"BLOCK_PAIRS": 32, "BLOCK_IN": 64}),
]
for dtype, operand in ("fp32", ".tf32"), ("bf16", ".bf16"), ("fp16", ".f16"):
    operands = dict.fromkeys(["x", "weight", "grad_out"], f"*{dtype}")
    for kernel, blocks in kernels:
        ptx = compile_to_ptx(kernel, types | operands, constants | blocks)
        assert uses_tensor_cores(ptx, operand)

constants |= {"VOLUME": 27, "IS_MIRRORED": False, "TABLE_ROW_STRIDE": 27, "TABLE_OFFSET_STRIDE": 1}
constants |= {"IN_STRIDE": 64, "OUT_STRIDE": 1, "BLOCK_ROWS": 64, "BLOCK_IN": 32}
for dtype, operand, absent in ("fp32", ".tf32", [*norm, "residual"]), ("bf16", ".bf16", []):
    operands = dict.fromkeys(["x", "out", "residual"], f"*{dtype}") | {"weight": "*fp32"}
    ptx = compile_to_ptx(_sorted_kernel, types | operands, constants | dict.fromkeys(absent))
    assert uses_tensor_cores(ptx, operand)
    assert ("wgmma" in ptx) == (ARCHITECTURE == 90)
    assert "cp.async" in ptx, "the loop does not load ahead"
    assert "atom." not in ptx and "red.global" not in ptx
"""


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_the_kernels_compile(tmp_path, architecture):
    pytest.importorskip("triton")
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT, architecture], env=env, check=True)
