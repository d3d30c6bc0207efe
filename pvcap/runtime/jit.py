"""Numba's compiler, with a disk cache that follows imports, and a log line when it compiles.

A kernel is a function that Numba compiles. Numba's cache folder is a global setting, and its
compile events go to global listeners. No other module touches this process-wide state.

A user's first command waits for its kernels to compile. Three habits keep that short: allocate
arrays in Python and pass them in, since Numba compiles `np.zeros` anew for each type; call a kernel
with one set of types; and leave to NumPy what it does about as fast.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core import event

from pvcap.runtime.progress import log

_PACKAGE_FOLDER = Path(__file__).parents[1]
# A top-level `from pvcap.a.b import c, d`. The groups are `.a.b` and `c, d`.
_IMPORT_PATTERN = re.compile(rb"^from pvcap([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(
    function: Callable[..., Any] | None = None, *, allocates: bool = True, **options: Any
) -> Any:
    """Compile a function as `numba.njit(cache=True)` does, with a cache that cannot go stale.

    Numba's cache follows only the file that defines a kernel, and would keep old copies of the
    kernels that it calls. So each file's cache is a folder named for the checksum of the file and
    all that it imports from pvcap. Where nothing can be written, kernels are compiled in every run.

    Args:
        function: The function to compile. Leave it out to pass options: `@kernel(inline="always")`.
        allocates: Pass False if neither it nor its callees make or return an array. Numba then
            counts no references, which takes time in loops that slice arrays or pass them on.
        **options: Passed to `numba.njit`.

    Returns:
        Numba's dispatcher for the function; or without a function, a decorator.
    """
    if function is None:
        return partial(kernel, allocates=allocates, **options)
    if not allocates:
        options["_nrt"] = False
    options["no_cfunc_wrapper"] = True  # which only a kernel passed as a pointer would need
    source = Path(sys.modules[function.__module__].__file__ or "")
    folder = _find_cache_folder(source)
    if folder is None:
        return numba.njit(**options)(function)
    with _numba_cache_in(folder):
        return numba.njit(cache=True, **options)(function)


inner_kernel = partial(kernel, no_cpython_wrapper=True)
"""As `kernel`, for a function that Python never calls. It compiles sooner without that entry."""


@contextmanager
def _numba_cache_in(folder: Path) -> Iterator[None]:
    """Set Numba's global cache folder for a moment. It is read once, as a function is decorated."""
    config: Any = numba.config
    previous_folder = config.CACHE_DIR
    config.CACHE_DIR = str(folder)
    try:
        yield
    finally:
        config.CACHE_DIR = previous_folder


@cache
def _find_cache_folder(source: Path) -> Path | None:
    """Create the folder for one file's kernels, in the first place that can be written to."""
    name = f"{source.stem}-{_checksum_with_imports(source)}"
    # Unlike Path's, this expanduser does not raise for a user who has no home.
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    roots = [_PACKAGE_FOLDER / "__pycache__", Path(user_cache, "pvcap")]
    if chosen_root := os.environ.get("NUMBA_CACHE_DIR"):
        roots.insert(0, Path(chosen_root))
    for root in roots:
        folder = root / "kernels" / name
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None


def _checksum_with_imports(source: Path) -> str:
    """A checksum of a file, and of every file of pvcap's that it imports, however indirectly."""
    visited = set()
    pending = [source]
    while pending:
        path = pending.pop()
        if path not in visited:
            visited.add(path)
            pending += _scan_source(path).imports
    checksums = b"".join(_scan_source(path).checksum for path in sorted(visited))
    return hashlib.sha256(checksums).hexdigest()[:16]


class _SourceFile(NamedTuple):
    checksum: bytes
    """The SHA-256 of the file's own text."""
    imports: tuple[Path, ...]
    """The files of pvcap's that it imports directly."""


@cache
def _scan_source(source: Path) -> _SourceFile:
    text = source.read_bytes()
    imports: list[Path] = []
    for module, names in _IMPORT_PATTERN.findall(text):
        path = _PACKAGE_FOLDER.joinpath(*module.decode().split(".")[1:])
        # The import is from a module or a package, and names taken from a package may be modules.
        candidates = [path.with_suffix(".py"), path / "__init__.py"]
        candidates += [path / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
        imports += [candidate for candidate in candidates if candidate.is_file()]
    return _SourceFile(hashlib.sha256(text).digest(), tuple(imports))


class _CompileListener(event.Listener):
    """Logs once that pvcap's kernels are being compiled, or a first run would seem to hang."""

    def __init__(self) -> None:
        self._has_logged = False

    def on_start(self, compile_event: event.Event) -> None:
        module = compile_event.data["dispatcher"].py_func.__module__ or ""
        if not self._has_logged and module.startswith("pvcap."):
            self._has_logged = True
            log.info("Compiling kernels, which can take half a minute. Later runs reuse them.")

    def on_end(self, compile_event: event.Event) -> None:
        """Do nothing. Numba requires the method."""


# A kernel is compiled at its first call, which can come at any time, so the listener stays.
event.register("numba:compile", _CompileListener())
