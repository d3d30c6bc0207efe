"""Triton kernels on the stand-in device. Their host code runs as it is, and each is one launch.

A kernel runs in Triton's interpreter, unless `QUICK_FORMS` has a function for it. That function
gets the kernel's arguments by name, on the CPU, and writes what the kernel would write. The kernels
themselves are checked in `tests/model`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from triton.runtime.interpreter import InterpretedFunction

from benchmarks.fake_device.counts import record
from benchmarks.fake_device.sparse_kernels import SPARSE_FORMS
from benchmarks.fake_device.tensor import DeviceTensor, on_host
from pvcap.model.ops.points import kernels as point_kernels


def intercept_triton() -> None:
    """From now on, count and run the kernels that get the device's tensors."""
    interpret = InterpretedFunction.run

    def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)]
        on_device = [isinstance(tensor, DeviceTensor) for tensor in tensors]
        if not any(on_device):
            return interpret(kernel, *args, grid=grid, warmup=warmup, **kwargs)
        name = kernel.fn.__name__
        if not all(on_device):
            raise ValueError(f"Pointer argument cannot be accessed from Triton in {name}")
        record("launch", name)
        by_name = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        by_name = {key: on_host(value) for key, value in by_name.items()}
        with torch.no_grad():
            if name in QUICK_FORMS:
                return QUICK_FORMS[name](**by_name)
            return interpret(kernel, grid=grid, warmup=warmup, **by_name)

    InterpretedFunction.run = run


def _farthest_points(coordinates: Tensor, out: Tensor, **_: Any) -> None:
    point_kernels.farthest_point_sample(coordinates.numpy(), out.numpy())


def _ball_query(
    coordinates: Tensor, centres: Tensor, out: Tensor, squared_radius: float, **_: Any
) -> None:
    xyz = coordinates.mT.contiguous()
    point_kernels.ball_query(xyz.numpy(), centres.numpy(), squared_radius**0.5, out.numpy())


QUICK_FORMS: dict[str, Callable[..., None]] = {
    **SPARSE_FORMS,
    "_farthest_point_kernel": _farthest_points,
    "_ball_query_kernel": _ball_query,
}
"""By a kernel's name, what runs in its place, since the interpreter is too slow for a network."""
