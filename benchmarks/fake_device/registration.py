"""Making torch and pvcap take the stand-in device for a GPU."""

import os
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils import _foreach_utils, backend_registration
from torch.utils._pytree import tree_leaves

from benchmarks.fake_device.tensor import DEVICE_TYPE, DeviceTensor, Generator, map_tensors

_HOPPER = (9, 0)  # the compute capability of an H100
_AUTOCAST_POLICIES = ("LOWER_PRECISION_FP", "FP32", "FP32_SET_OPT_DTYPE", "PROMOTE")
# What is registered lasts only as long as these do.
_ATEN = torch.library.Library("aten", "IMPL")
_ALL_OPERATORS = torch.library.Library("_", "IMPL")


@cache
def install() -> torch.device:
    """Add the device to this process, for good, and return it."""
    os.environ["TRITON_INTERPRET"] = "1"
    from benchmarks.fake_device.kernels import intercept_triton

    _register_device()
    _register_autocast()
    intercept_triton()
    _pass_for_a_gpu()
    return torch.device(DEVICE_TYPE, 0)


def _register_device() -> None:
    backend_registration._setup_privateuseone_for_python_backend(DEVICE_TYPE)
    torch.Generator = Generator
    Tensor.pin_memory = lambda tensor, *_: tensor.clone()
    torch.autograd.set_multithreading_enabled(False)
    _foreach_utils._foreach_supported_types.append(DeviceTensor)
    for op in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
        _ATEN.impl(op, partial(_allocate, op), "PrivateUse1")
    _ATEN.impl("_copy_from", _upload, "PrivateUse1")


def _allocate(op: Any, *args: Any, **kwargs: Any) -> Tensor:
    return DeviceTensor(op(*args, **kwargs | {"device": "cpu", "pin_memory": False}))


def _upload(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    """`torch.tensor(..., device=...)` copies this way."""
    copy = torch.ops.aten.copy_.default
    return DeviceTensor.__torch_dispatch__(copy, (), (target, source, non_blocking))


def _register_autocast() -> None:
    """Cast the operators that CUDA casts, which one of torch's headers lists."""
    getattr(torch, DEVICE_TYPE).get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
    _ALL_OPERATORS.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    for policy in _AUTOCAST_POLICIES:
        listing = header.split(f"#define AT_FORALL_{policy}(_)")[1].split("\n\n")[0]
        for name, overload in re.findall(r"_\((\w+)(?:, (\w+))?\)", listing):
            if op := getattr(getattr(torch.ops.aten, name), overload or "default", None):
                _ATEN.impl(op, partial(_autocast, op, policy), "AutocastPrivateUse1")


def _autocast(op: Any, policy: str, *args: Any, **kwargs: Any) -> Any:
    has_float32 = any(getattr(value, "dtype", None) == torch.float32 for value in tree_leaves(args))
    is_halved = policy == "LOWER_PRECISION_FP" or (policy == "PROMOTE" and not has_float32)
    dtype = torch.get_autocast_dtype(DEVICE_TYPE) if is_halved else torch.float32

    def cast(tensor: Tensor) -> Tensor:
        is_eligible = tensor.is_floating_point() and tensor.dtype != torch.float64
        return tensor.to(dtype) if isinstance(tensor, DeviceTensor) and is_eligible else tensor

    with torch.autocast(DEVICE_TYPE, enabled=False):
        cast_kwargs = {key: map_tensors(cast, value) for key, value in kwargs.items()}
        return op(*map_tensors(cast, args), **cast_kwargs)


def _pass_for_a_gpu() -> None:
    """Let `fake` be named as a device, and give it the back end that an H100 would get."""
    from pvcap.model.devices import choose_device
    from pvcap.model.ops.sparse import choose_backend

    def choose_any_device(name: str | None = None) -> torch.device:
        is_fake = str(name).startswith(DEVICE_TYPE)
        return torch.device(DEVICE_TYPE, 0) if is_fake else choose_device(name)

    def choose_as_for_cuda(name: str, device: torch.device) -> Any:
        if device.type != DEVICE_TYPE:
            return choose_backend(name, device)
        with (
            patch("torch.version.cuda", "12.6"),
            patch("torch.cuda.get_device_capability", return_value=_HOPPER),
            patch.dict(os.environ, CC="cc"),
        ):
            return choose_backend(name, torch.device("cuda"))

    _replace_in_pvcap(choose_device, choose_any_device)
    _replace_in_pvcap(choose_backend, choose_as_for_cuda)


def _replace_in_pvcap(function: Callable[..., Any], replacement: Callable[..., Any]) -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith("pvcap") and vars(module).get(function.__name__) is function:
            setattr(module, function.__name__, replacement)
