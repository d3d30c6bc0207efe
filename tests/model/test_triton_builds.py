"""Every Triton kernel compiles for Ampere and Hopper, which takes no GPU."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys, triton
from triton.backends.compiler import GPUTarget
from pvcap.model.ops.points.triton_kernels import _farthest, _within
from pvcap.model.ops.sparse.triton_backend import _product, _weight_gradient

def build(kernel, kinds, sizes, **options):
    types = {n: "constexpr" if n in sizes else kinds.get(n, "i32") for n in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, types, sizes)
    built = triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32), options)
    assert built.asm["cubin"]
    return built.asm["ptx"]

kinds = {"rows": "*i64", "limit": "fp32"} | dict.fromkeys(["axes", "nearest", "centres"], "*fp32")
build(_farthest, kinds, {"BLOCK": 8192}, num_warps=16)
build(_within, kinds, {"SLOTS": 64, "BLOCK": 1024})
sizes = {"INPUTS": 48, "OUTPUTS": 64, "STEP": 32, "COLUMNS": 64, "PRECISION": "tf32"}
for dtype, operand in ("fp32", ".tf32"), ("bf16", ".bf16"), ("fp16", ".f16"):
    kinds = dict.fromkeys(["x", "weight", "gradient"], f"*{dtype}")
    kinds |= {"out": "*fp32", "sources": "*i32", "targets": "*i32", "pieces": "*i64"}
    for kernel, own in (_product, {"TILE": 128}), (_weight_gradient, {"ROWS": 64}):
        lines = build(kernel, kinds, sizes | own).splitlines()
        assert any("mma" in line and operand in line for line in lines), "no tensor cores"
"""


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_the_kernels_compile(tmp_path, architecture):
    pytest.importorskip("triton")
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT, architecture], env=env, check=True)
