"""The checkpoint that is included in the package. Its model card is in the same folder."""

from os import PathLike
from pathlib import Path

NAME = "indoor"
"""The name that stands for the included checkpoint, wherever a checkpoint is asked for."""
PATH = Path(__file__).with_name(f"{NAME}.safetensors")
"""The included checkpoint's file."""


def locate(checkpoint: str | PathLike[str]) -> Path:
    """Find the file that a user means by a checkpoint.

    Args:
        checkpoint: A .safetensors file, a run's folder, or `indoor` for the included checkpoint.
            A user's run called `indoor`, in the current folder, comes first.

    Returns:
        The file's path, whether or not it exists.
    """
    given_path = Path(checkpoint)
    file = given_path / "model.safetensors" if given_path.is_dir() else given_path
    if given_path == Path(NAME) and not file.exists():
        return PATH
    return file
