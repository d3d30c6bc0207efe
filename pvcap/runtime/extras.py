"""Importing the libraries that only some users need."""

from importlib import import_module
from types import ModuleType

from pvcap.errors import PvcapError

MIN_TORCH_VERSION = "2.4"
"""The oldest torch that the networks run on.

The package declares no bound, so that installing it never replaces the user's torch.
"""


def import_optional(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it.

    Args:
        module: The module's name, such as `open3d`.
        extra: The name of pvcap's pip extra that installs it.
        purpose: What needs it, as the start of a sentence, such as `A window`.

    Raises:
        PvcapError: If the module is missing, or a shared library that it needs does not load.
    """
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise PvcapError(
            f'{purpose} needs {module} ({error}). In pvcap\'s folder, run: pip install ".[{extra}]"'
        ) from error
