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
from pvcap.model.ops.sparse.triton_backend import _forward_kernel, _weight_gradient_kernel

def compile_to_ptx(kernel, types, constants, **options):
    types = types | dict.fromkeys(constants, "constexpr")
    signature = {name: types.get(name, "i32") for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    compiled = triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32), options)
    assert compiled.asm["cubin"]
    return compiled.asm["ptx"]

types = {"out": "*i64", "squared_radius": "fp32"}
types |= dict.fromkeys(["coordinates", "nearest_squared", "centres"], "*fp32")
compile_to_ptx(_farthest_point_kernel, types, {"BLOCK_POINTS": 8192}, num_warps=16)
compile_to_ptx(_ball_query_kernel, types, {"BLOCK_NEIGHBOURS": 64, "BLOCK_POINTS": 1024})

constants = {"IN_CHANNELS": 48, "OUT_CHANNELS": 64, "BLOCK_OUT": 64, "PRECISION": "tf32"}
kernels = [
    (_forward_kernel, {"BLOCK_PAIRS": 128, "BLOCK_IN": 32}),
    (_weight_gradient_kernel, {"BLOCK_PAIRS": 32, "BLOCK_IN": 64}),
]
for dtype, operand in ("fp32", ".tf32"), ("bf16", ".bf16"), ("fp16", ".f16"):
    types = dict.fromkeys(["x", "transposed_weight", "grad_out"], f"*{dtype}")
    types |= {"out": "*fp32", "grad_weight": "*fp32"}
    types |= {"input_rows": "*i32", "output_rows": "*i32", "segments": "*i64"}
    for kernel, blocks in kernels:
        lines = compile_to_ptx(kernel, types, constants | blocks).splitlines()
        assert any("mma" in line and operand in line for line in lines), "no tensor cores"
"""


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_the_kernels_compile(tmp_path, architecture):
    pytest.importorskip("triton")
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT, architecture], env=env, check=True)
