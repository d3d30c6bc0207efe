"""Which back end runs on which device."""

from importlib import import_module
from importlib.util import find_spec
from functools import cache

import torch

from pvcap.errors import PvcapError
from pvcap.model.sparse.numba_backend import NumbaBackend
from pvcap.model.sparse.spconv_backend import SpconvBackend
from pvcap.model.sparse.torch_backend import Backend

NAMES = ("auto", "torch", "numba", "spconv")


def choose_backend(name: str, device: torch.device) -> Backend:
    """`auto` is `numba` on a CPU, `spconv` on CUDA if it is installed, and otherwise `torch`."""
    if name not in NAMES:
        raise PvcapError(f"There is no back end '{name}'. Choose from {', '.join(NAMES)}.")
    if name == "torch":
        return Backend()
    if device.type == "cpu":
        if name == "spconv":
            raise PvcapError(
                "The spconv back end needs a CUDA device: on a CPU it has no backward pass, "
                "and gives wrong values with more than one thread."
            )
        return NumbaBackend()
    if name == "numba":
        raise PvcapError(f"The numba back end runs on a CPU, not on {device}.")
    if spconv := _spconv() if device.type == "cuda" else None:
        return spconv
    if name == "spconv":
        raise PvcapError("The spconv back end needs pvcap's `gpu`, `cu126` or `cu120` extra.")
    return Backend()


@cache
def _spconv() -> SpconvBackend | None:
    # The package that is named plainly `spconv` is built without CUDA.
    if find_spec("spconv") and not import_module("spconv.cppconstants").CPU_ONLY_BUILD:
        return SpconvBackend(import_module("spconv.pytorch"))
    if find_spec("spconv_triton"):
        return SpconvBackend(import_module("spconv_triton.pytorch"))
    return None
