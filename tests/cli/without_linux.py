"""Run `pvcap ARGUMENTS...` as if on a system that lacks what only Linux, or only Unix, has.

The libraries that pvcap uses choose their own code by the platform, so they are held to this only
where the choice is made by looking.
"""

import builtins
import os
import signal
import sys
import warnings
from pathlib import Path

import numba  # noqa: F401
import torch  # noqa: F401

MODULES = {"fcntl", "resource", "pwd", "grp", "termios", "tty", "pty", "posix", "triton", "spconv"}
OS_NAMES = """fork forkpty register_at_fork sched_getaffinity sched_setaffinity getuid geteuid
getpgid setsid killpg nice uname sysconf statvfs getloadavg posix_fadvise pread pwrite fdatasync
mkfifo chown O_NONBLOCK"""
SIGNAL_NAMES = "SIGKILL SIGHUP SIGUSR1 SIGALRM SIGPIPE SIGCHLD alarm pthread_sigmask sigwaitinfo"


def is_called_by_pvcap(depth):
    """Directly, or through the standard library."""
    frame = sys._getframe(depth)
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in sys.stdlib_module_names:
        if "importlib" in frame.f_globals["__name__"]:
            return False
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__", "").startswith("pvcap")


def guarded_import(name, module_globals=None, *arguments, original=builtins.__import__, **options):
    importer = (module_globals or {}).get("__name__") or ""
    if importer.startswith("pvcap") and name.split(".")[0] in MODULES:
        refuse(f"{importer} imports {name}")
    return original(name, module_globals, *arguments, **options)


def audit(event, arguments):
    if event == "os.rename":  # Windows neither moves nor replaces an open file
        open_files = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
        if open_files & {os.path.realpath(path) for path in arguments[:2]}:
            refuse(f"renames an open file: {arguments[:2]}")
    is_system_file = event == "open" and str(arguments[0]).startswith(("/proc", "/sys", "/dev"))
    is_process = event in ("ctypes.dlopen", "subprocess.Popen", "os.symlink")
    if (is_system_file or is_process) and is_called_by_pvcap(2):
        refuse(f"{event} of {arguments[0]}")


def refuse(what):
    """An exception could be caught."""
    print(f"Not portable: {what}", file=sys.stderr, flush=True)
    os._exit(99)


if __name__ == "__main__":
    import concurrent.futures.thread  # noqa: F401
    import uuid  # noqa: F401

    for module, names in ((os, OS_NAMES), (signal, SIGNAL_NAMES)):
        for name in names.split():
            vars(module).pop(name, None)
    builtins.__import__ = guarded_import
    sys.addaudithook(audit)
    warnings.filterwarnings("error", category=EncodingWarning, module="pvcap")

    from pvcap_cli.main import app

    app()
