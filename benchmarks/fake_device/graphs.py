"""CUDA graphs on the stand-in device, by the rules that torch documents for them.

A capture changes no tensor, and may not wait, touch the host's tensors or draw random numbers.
A replay runs no Python of pvcap's: it repeats the operators on the same tensors, as one launch.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.fake_device.counts import counting, record
from benchmarks.fake_device.tensor import DEVICE_TYPE, DeviceTensor, on_host


def graph_stream(device: torch.device) -> str | None:
    """As pvcap's function of this name. The stand-in `device` has one stream."""
    return "default" if device.type == DEVICE_TYPE else None


def record_graph(
    work: Callable[[], None], warm_up: Callable[[], None], _: torch.device
) -> Callable[[], None]:
    """As pvcap's function of this name, with the same `work` and `warm_up`."""
    warm_up()
    with counting() as counts, _Capture() as capture:
        work()
    if counts.waits:
        raise RuntimeError(f"operation not permitted when stream is capturing:\n{counts.report()}")
    for tensor, old_values in reversed(capture.overwritten):
        tensor.copy_(old_values)
    return capture.replay


class _Capture(TorchDispatchMode):
    """Runs operators, to learn their results' shapes, and notes what each writes over."""

    def __init__(self) -> None:
        super().__init__()
        self.overwritten: list[tuple[Tensor, Tensor]] = []
        self._calls: list[tuple[Any, Any, dict[str, Any], list[Tensor]]] = []

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise RuntimeError(f"{op} draws random numbers, which only a real graph can do")
        names = [argument.name for argument in op._schema.arguments]
        arguments = dict(zip(names, args, strict=False)) | kwargs
        for argument in op._schema.arguments:
            if argument.is_write:
                tensor = on_host(arguments[argument.name])
                self.overwritten.append((tensor, tensor.clone()))

        result = op(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, Tensor)]
        if any(not isinstance(tensor, DeviceTensor) and tensor.ndim for tensor in tensors):
            raise RuntimeError(f"{op} uses a tensor on the host, which a graph would not record")
        if not op.is_view:
            host_kwargs = {key: on_host(value) for key, value in kwargs.items()}
            if "device" in kwargs:
                host_kwargs["device"] = "cpu"
            self._calls.append((op, on_host(args), host_kwargs, on_host(tree_leaves(result))))
        return result

    def replay(self) -> None:
        """Run the operators again, into the tensors that they first returned."""
        record("launch", "graph")
        for op, args, kwargs, outputs in self._calls:
            for output, values in zip(outputs, tree_leaves(op(*args, **kwargs)), strict=True):
                if output is not values:
                    output.copy_(values)
