"""Recording some torch code as a CUDA graph, which launches all its kernels at the cost of one."""

import gc
from collections.abc import Callable

import torch


def graph_stream(device: torch.device) -> object | None:
    """The stream on which `device` would replay a graph now, or None if it has no graphs."""
    return torch.cuda.current_stream(device) if device.type == "cuda" else None


def record_graph(
    work: Callable[[], None], warm_up: Callable[[], None], device: torch.device
) -> Callable[[], None]:
    """Record the kernels that `work` launches, without running them.

    Args:
        work: It must not wait for the device. The caller keeps alive each tensor that it reads or
            writes but does not make, since a graph knows only their addresses.
        warm_up: The same work on other tensors. It is run, so that libraries set themselves up.
        device: A CUDA device.

    Returns:
        A function that runs those kernels on the current stream.
    """
    with torch.cuda.device(device):
        side_stream = torch.cuda.Stream()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            warm_up()
        torch.cuda.current_stream().wait_stream(side_stream)

        gc.collect()  # freeing an old graph during a capture would spoil it
        graph = torch.cuda.CUDAGraph()
        # In the default mode, a loader's thread that pins memory meanwhile would spoil it too.
        with torch.cuda.graph(graph, stream=side_stream, capture_error_mode="thread_local"):
            work()
    return graph.replay
