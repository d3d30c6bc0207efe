"""Find and describe the objects in 3D indoor scans."""

from os import PathLike
from typing import TYPE_CHECKING

from pvcap.errors import PvcapError

if TYPE_CHECKING:
    from pvcap.model import Network

__all__ = ["PvcapError", "load"]


def load(
    path: str | PathLike[str] | None = None, device: str | None = None, precision: str = "float32"
) -> "Network":
    """Open a model, ready for inference.

    Args:
        path: A .safetensors file, a run's folder, or `hf://owner/name` on the Hugging Face Hub.
            By default `indoor`, the included model.
        device: Such as `cpu` or `cuda:0`. By default the GPU, if there is one.
        precision: `float32`, or `bf16` for a faster voxel backbone, whose answers differ a little.
            A CPU that has no bf16 dot products keeps to float32.
    """
    if precision not in ("float32", "bf16"):
        raise PvcapError(f"There is no precision '{precision}' for inference. Use float32 or bf16.")

    from pvcap import weights
    from pvcap.model import load_checkpoint

    model = load_checkpoint(weights.PATH if path is None else path, device).model
    model.precision = precision
    return model
