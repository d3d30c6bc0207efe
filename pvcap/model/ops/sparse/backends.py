"""Chooses the back end that runs sparse convolutions on a device."""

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

BackendName = Literal["auto", "torch", "numba", "triton", "triton-sorted", "spconv"]
"""The names that `choose_backend` takes."""

_TRITON_REQUIREMENTS = "Triton, a C compiler, and an NVIDIA GPU of the Ampere generation or later"
_REQUIREMENTS = {
    "numba": "a CPU",
    "triton": _TRITON_REQUIREMENTS,
    "triton-sorted": _TRITON_REQUIREMENTS,
    "spconv": "a CUDA device, and pvcap's `gpu`, `cu126` or `cu120` extra",
}
_AMPERE = (8, 0)  # the first compute capability with TF32


def choose_backend(name: str, device: torch.device) -> Backend:
    """Get a back end by its name. All take the same weights, and agree to within rounding.

    Args:
        name: `torch`, `numba`, `triton`, `triton-sorted`, `spconv` or `auto`. On a CPU, `auto` is
            `numba`. On CUDA it is the first of `triton`, `spconv` and `torch` that can run, and
            elsewhere `torch`.
        device: Where the features will be.

    Returns:
        The back end, for `VoxelGrid.from_cells`.

    Raises:
        PvcapError: If there is no such back end, or it cannot run on this device.
    """
    names = get_args(BackendName)
    if name not in names:
        raise PvcapError(f"There is no back end '{name}'. Choose from {', '.join(names)}.")
    if name == "torch":
        return Backend()
    if device.type == "cpu" and name in ("auto", "numba"):
        return NumbaBackend()
    if device.type == "cpu" and name == "spconv":
        raise PvcapError(
            "The spconv back end needs a CUDA device: on a CPU it has no backward pass, "
            "and gives wrong values with more than one thread."
        )
    if device.type == "cuda" and name in ("auto", "triton"):
        triton_backend = _load_triton_backend(device)
        if triton_backend is not None:
            return triton_backend
    if device.type == "cuda" and name == "triton-sorted" and _load_triton_backend(device):
        from pvcap.model.ops.sparse.sorted_backend import SortedBackend

        return SortedBackend()
    if device.type == "cuda" and name in ("auto", "spconv"):
        spconv_backend = _load_spconv_backend()
        if spconv_backend is not None:
            return spconv_backend
    if name == "auto":
        return Backend()
    raise PvcapError(
        f"The {name} back end cannot run on {device} here. It needs {_REQUIREMENTS[name]}."
    )


# A network chooses its back end for every batch, so the next two search the machine only once.


@cache
def _load_triton_backend(device: torch.device) -> Backend | None:
    """The Triton back end, or None if it cannot run on this CUDA device."""
    # Triton builds its own launchers with the system's compiler.
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    has_tf32 = torch.version.cuda and torch.cuda.get_device_capability(device) >= _AMPERE
    if compiler and has_tf32 and find_spec("triton"):
        from pvcap.model.ops.sparse.triton_backend import TritonBackend

        return TritonBackend()
    return None


@cache
def _load_spconv_backend() -> SpconvBackend | None:
    """The spconv back end, or None if no build for CUDA is installed."""
    # The package that is named plainly `spconv` is built without CUDA.
    if find_spec("spconv") and not import_module("spconv.cppconstants").CPU_ONLY_BUILD:
        return SpconvBackend(import_module("spconv.pytorch"))
    if find_spec("spconv_triton"):
        return SpconvBackend(import_module("spconv_triton.pytorch"))
    return None
