"""Numba's compiler, with a cache that can be trusted and a word when it has to compile."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from pvcap.runtime.progress import log

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from pvcap([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """As `numba.njit(cache=True, **options)`.

    Numba's cache follows only a kernel's own file, and would keep old copies of the kernels that
    it calls. So each file's cache is a folder that is named for all the source that it imports.
    Where nothing can be written, kernels are compiled in every run.
    """
    if function is None:
        return partial(kernel, **options)
    folder = _cache_folder(Path(sys.modules[function.__module__].__file__ or ""))
    if folder is None:
        return numba.njit(**options)(function)
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return numba.njit(cache=True, **options)(function)
    finally:
        config.CACHE_DIR = users_folder


@cache
def _cache_folder(source: Path) -> Path | None:
    needed, waiting = set(), [source]
    while waiting:
        if (path := waiting.pop()) not in needed:
            needed.add(path)
            waiting += _read(path)[1]
    version = hashlib.sha256(b"".join(_read(path)[0] for path in sorted(needed))).hexdigest()[:16]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    roots = os.environ.get("NUMBA_CACHE_DIR"), str(_PACKAGE / "__pycache__"), str(home / "pvcap")
    for root in filter(None, roots):
        folder = Path(root, "kernels", f"{source.stem}-{version}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A file's checksum, and those of our files that it imports from."""
    text, imported = source.read_bytes(), list[Path]()
    for module, names in _IMPORT.findall(text):
        path = _PACKAGE.joinpath(*module.decode().split(".")[1:])
        members = (path / f"{name}.py" for name in re.findall(r"\w+", names.decode()))
        imported += filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py", *members))
    return hashlib.sha256(text).digest(), imported


class _Notice(event.Listener):
    """Without it, a first run would seem to hang."""

    _given = False

    def on_start(self, started: event.Event) -> None:
        if not self._given and started.data["dispatcher"].py_func.__module__.startswith("pvcap."):
            self._given = True
            log.info("Compiling kernels, which can take half a minute. Later runs reuse them.")

    def on_end(self, ended: event.Event) -> None:
        """Numba requires it."""


event.register("numba:compile", _Notice())
