"""Every Triton kernel compiles for Ampere and Hopper, which takes no GPU."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pvcap

# It runs in another process, since this one has Triton's interpreter turned on.
SCRIPT = """
import re
import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from pvcap.model.ops import nms, points, sparse
from pvcap.model.ops.sparse import sorted_backend
from pvcap.model.ops.sparse.triton_backend import TritonBackend

ARCHITECTURE = int(sys.argv[1])
driver = SimpleNamespace(
    get_current_target=lambda: GPUTarget("cuda", ARCHITECTURE, 32),
    get_current_device=lambda: 0,
    get_current_stream=lambda _: 0,
)
triton.runtime.driver.set_active(driver)
launch = triton.JITFunction.run
ptx = {}  # each kernel's latest
arguments = {}  # likewise

def compile_only(kernel, *args, warmup, **kwargs):
    compiled = launch(kernel, *args, warmup=True, **kwargs)
    assert compiled.asm["cubin"]
    assert compiled.metadata.shared <= 99 * 1024, "too much shared memory for an RTX 30 or 40"
    ptx[kernel.__name__] = compiled.asm["ptx"]
    arguments[kernel.__name__] = dict(zip(kernel.arg_names, args))

triton.JITFunction.run = compile_only

def assert_fast_product(name, operand):
    instruction = "wgmma" if ARCHITECTURE == 90 else "mma"
    assert re.search(f"{instruction}.*[.]{operand}", ptx[name]), f"{name}: no tensor cores"
    if name != "_weight_gradient_kernel":
        wide, narrow = (ptx[name].count(f"cp.async.{kind}") for kind in ("cg", "ca"))
        assert wide > narrow, f"{name} does not load ahead, 16 bytes at a time"

def make_grid(backend, num_groups=1):
    cells = torch.randint(6, (200, 3), generator=torch.manual_seed(0))
    return sparse.VoxelGrid.from_cells(cells[:, 0] % 2, cells, backend, num_groups)[0]

xyz = torch.rand(1, 40_000, 3)
points.farthest_point_sample(xyz, 2048, TritonBackend())
points.ball_query(xyz, xyz[:, :2048], 0.2, 64, TritonBackend())
nms.grouped_nms(torch.rand(9, 6), torch.arange(9), 4, 0.5)

grid = make_grid(TritonBackend())
x = torch.randn(len(grid), 48)
layer = sparse.SubmanifoldConv(48, 64, 3)
norm = sparse.BatchNorm(64).eval()
for dtype, operand in (None, "tf32"), (torch.bfloat16, "bf16"), (torch.float16, "f16"):
    with torch.autocast("cpu", dtype, enabled=dtype is not None):
        layer(x, grid).sum().backward()
    assert_fast_product("_forward_kernel", operand)
    assert_fast_product("_weight_gradient_kernel", operand)
assert "atom." in ptx["_forward_kernel"]
grouped = sparse.StridedConv(48, 64, 3, num_groups=2)
with torch.autocast("cpu", torch.bfloat16):
    grouped(x, make_grid(TritonBackend(), 2).pooling(3))
assert arguments["_forward_kernel"]["weight"].data_ptr() == grouped.weight.data_ptr(), "a copy"
with torch.no_grad():
    layer.with_norm_relu(x, grid, norm)
with torch.autocast("cpu", torch.bfloat16):
    layer.with_norm_relu(x, grid, sparse.BatchNorm(64), norm.bias).sum().backward()

grid = make_grid(sorted_backend.SortedBackend())
out = layer(x.requires_grad_(), grid)  # split-K
assert_fast_product("_sorted_kernel", "tf32")
out.sum().backward()
sorted_backend.MIN_PROGRAMS = 0
with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
    sparse.StridedConv(48, 64, 2).with_norm_relu(x, grid.pooling(2), norm, norm.bias)
assert_fast_product("_sorted_kernel", "bf16")
assert "atom." not in ptx["_sorted_kernel"]

modules = [module for name, module in sys.modules.items() if name.startswith("pvcap.")]
values = [value for module in modules for value in vars(module).values()]
functions = {value.__name__ for value in values if isinstance(value, triton.JITFunction)}
assert {name for name in functions if name.endswith("_kernel")} == ptx.keys()
"""


@pytest.mark.parametrize("architecture", ["80", "90"])
def test_the_kernels_compile(tmp_path, architecture):
    pytest.importorskip("triton")
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT, architecture], env=env, check=True)


def test_no_kernel_chains_three_conditions_which_the_triton_of_torch_2_7_refuses():
    sources = [path.read_text("utf-8") for path in Path(pvcap.__file__).parent.rglob("*.py")]
    kernels = [
        node
        for source in sources
        if "@triton.jit" in source
        for node in ast.parse(source).body
        if "@triton.jit" in ast.unparse(node)
    ]
    assert kernels
    for kernel in kernels:
        conditions = [node for node in ast.walk(kernel) if isinstance(node, ast.BoolOp)]
        assert all(len(condition.values) == 2 for condition in conditions), kernel.name
