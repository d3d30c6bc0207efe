"""Says when Numba has to compile, since a first run would otherwise seem to hang."""

from numba.core import event

from pvcap.progress import log


class _Notice(event.Listener):
    _given = False

    def on_start(self, started: event.Event) -> None:
        if not self._given and started.data["dispatcher"].py_func.__module__.startswith("pvcap."):
            self._given = True
            log.info("Compiling kernels, which can take half a minute. Later runs reuse them.")

    def on_end(self, ended: event.Event) -> None:
        """Numba requires it."""


event.register("numba:compile", _Notice())
