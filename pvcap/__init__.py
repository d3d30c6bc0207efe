"""Find and describe the objects in 3D indoor scans."""

from os import PathLike
from typing import TYPE_CHECKING

from pvcap.errors import PvcapError

if TYPE_CHECKING:
    from pvcap.model import Network

__all__ = ["PvcapError", "load"]


def load(path: str | PathLike[str], device: str | None = None) -> "Network":
    """Open a checkpoint, ready for inference. The default device is the GPU if there is one."""
    from pvcap.model import load_checkpoint

    return load_checkpoint(path, device).model
