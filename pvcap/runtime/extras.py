"""Libraries that only some users need."""

from importlib import import_module
from types import ModuleType

from pvcap.errors import PvcapError


def import_optional(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise PvcapError(
            f'{purpose} needs {module} ({error}). In pvcap\'s folder, run: pip install ".[{extra}]"'
        ) from error
