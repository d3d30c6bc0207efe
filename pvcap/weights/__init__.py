"""The included checkpoint, whose model card is in this folder, and the names of checkpoints."""

from os import PathLike
from pathlib import Path

from pvcap.weights.hub import MODEL_FILE, HubCheckpoint

NAME = "indoor"
"""The name that stands for the included checkpoint, wherever a checkpoint is asked for."""
PATH = Path(__file__).with_name(f"{NAME}.safetensors")
"""The included checkpoint's file."""


def locate(checkpoint: str | PathLike[str]) -> Path:
    """Find the file that a user means by a checkpoint.

    Args:
        checkpoint: A .safetensors file, a run's folder, `hf://owner/name`, or `indoor` for the
            included checkpoint. A user's run called `indoor`, in the current folder, comes first.

    Returns:
        The file's path, whether or not it exists. A checkpoint on the hub is downloaded first.

    Raises:
        PvcapError: If a checkpoint on the hub cannot be had.
    """
    on_hub = HubCheckpoint.parse(checkpoint)
    if on_hub is not None:
        return on_hub.download()
    given_path = Path(checkpoint)
    file = given_path / MODEL_FILE if given_path.is_dir() else given_path
    if given_path == Path(NAME) and not file.exists():
        return PATH
    return file


def describe(checkpoint: str | PathLike[str]) -> str:
    """Name a checkpoint for a message: by its address on the hub, as `indoor`, or by its file.

    Args:
        checkpoint: As for `locate`. Nothing is downloaded.
    """
    on_hub = HubCheckpoint.parse(checkpoint)
    if on_hub is not None:
        return on_hub.address
    file = locate(checkpoint)
    return NAME if file == PATH else str(file)


def public_name(checkpoint: str | PathLike[str]) -> str:
    """Name a checkpoint as `describe` does, but a file without any folder above its run's.

    Args:
        checkpoint: As for `locate`. Nothing is downloaded.
    """
    name = describe(checkpoint)
    if name == NAME or HubCheckpoint.parse(name):
        return name
    file = Path(name).absolute()
    return f"{file.parent.name}/{file.name}" if file.name == MODEL_FILE else file.name
