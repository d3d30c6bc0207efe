"""The included checkpoint. Its model card is beside it."""

from os import PathLike
from pathlib import Path

NAME = "indoor"
PATH = Path(__file__).with_name(f"{NAME}.safetensors")


def locate(checkpoint: str | PathLike[str]) -> Path:
    """The file that is meant by a file, a run's folder, or the included checkpoint's name.

    A user's own run of that name, in the current folder, comes first.
    """
    given = Path(checkpoint)
    path = given / "model.safetensors" if given.is_dir() else given
    return PATH if given == Path(NAME) and not path.exists() else path
