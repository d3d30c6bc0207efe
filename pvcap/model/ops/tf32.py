"""TF32 on a GPU: float32 products with 10 bits of mantissa, which tensor cores can run.

torch uses it for convolutions by default, but not for linear layers. pvcap uses it for both.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])

# torch 2.9 added `fp32_precision`. Once that is set, reading `allow_tf32` may raise.
_HAS_PRECISION_SETTINGS = hasattr(torch.backends, "fp32_precision")


def allows_tf32() -> bool:
    """Whether torch's convolutions may use TF32, which `torch.backends.cudnn.allow_tf32` sets."""
    if _HAS_PRECISION_SETTINGS:
        return torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
    return torch.backends.cudnn.allow_tf32


@contextmanager
def tf32_products(device: torch.device) -> Iterator[None]:
    """Within the block, matrix products on a GPU `device` are in TF32 if `allows_tf32`.

    torch's setting is for the whole process, so it is put back afterwards. It is not touched if the
    caller has chosen a precision for matrix products already.
    """
    matmul = torch.backends.cuda.matmul
    is_chosen = matmul.fp32_precision != "none" if _HAS_PRECISION_SETTINGS else matmul.allow_tf32
    if device.type == "cpu" or is_chosen or not allows_tf32():
        yield
        return
    matmul.allow_tf32 = True
    try:
        yield
    finally:
        matmul.allow_tf32 = False
        if _HAS_PRECISION_SETTINGS:
            matmul.fp32_precision = "none"


def in_tf32(function: Function) -> Function:
    """Run a `function`, whose first argument is a network, within `tf32_products`."""

    @wraps(function)
    def run(model: Any, *args: Any, **kwargs: Any) -> Any:
        with tf32_products(model.device):
            return function(model, *args, **kwargs)

    return cast(Function, run)
