"""Which back end runs on which device."""

import os
import shutil
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, get_args

import torch

from pvcap.errors import PvcapError
from pvcap.model.ops.sparse.numba_backend import NumbaBackend
from pvcap.model.ops.sparse.spconv_backend import SpconvBackend
from pvcap.model.ops.sparse.torch_backend import Backend

Name = Literal["auto", "torch", "numba", "triton", "spconv"]


def choose_backend(name: str, device: torch.device) -> Backend:
    """`auto` is `numba` on a CPU. On CUDA it is the first of `triton`, `spconv` and `torch`."""
    if name not in get_args(Name):
        raise PvcapError(f"There is no back end '{name}'. Choose from {', '.join(get_args(Name))}.")
    if name == "torch":
        return Backend()
    if device.type == "cpu" and name in ("auto", "numba"):
        return NumbaBackend()
    if device.type == "cpu" and name == "spconv":
        raise PvcapError(
            "The spconv back end needs a CUDA device: on a CPU it has no backward pass, "
            "and gives wrong values with more than one thread."
        )
    if device.type == "cuda" and name in ("auto", "triton") and (triton := _triton(device)):
        return triton
    if device.type == "cuda" and name in ("auto", "spconv") and (spconv := _spconv()):
        return spconv
    if name == "auto":
        return Backend()
    raise PvcapError(f"The {name} back end cannot run on {device} here. It needs {_NEEDS[name]}.")


_NEEDS = {
    "numba": "a CPU",
    "triton": "Triton, a C compiler, and an NVIDIA GPU of the Ampere generation or later",
    "spconv": "a CUDA device, and pvcap's `gpu`, `cu126` or `cu120` extra",
}


@cache
def _triton(device: torch.device) -> Backend | None:
    # Triton builds its own launchers with the system's compiler.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    has_tf32 = torch.version.cuda and torch.cuda.get_device_capability(device) >= (8, 0)
    if compiler and has_tf32 and find_spec("triton"):
        from pvcap.model.ops.sparse.triton_backend import TritonBackend

        return TritonBackend()
    return None


@cache
def _spconv() -> SpconvBackend | None:
    # The package that is named plainly `spconv` is built without CUDA.
    if find_spec("spconv") and not import_module("spconv.cppconstants").CPU_ONLY_BUILD:
        return SpconvBackend(import_module("spconv.pytorch"))
    if find_spec("spconv_triton"):
        return SpconvBackend(import_module("spconv_triton.pytorch"))
    return None
