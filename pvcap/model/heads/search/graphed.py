"""Searches that replay a CUDA graph, in place of launching a hundred small kernels for each word.

A graph repeats the same kernels on the same memory, and runs no Python. So here every shape is
fixed: the batch is padded, no object leaves it, and all the beams are there from the first word.
The graph takes a few words further, and writes the new state over the old.

Shapes: B objects.
"""

import gc
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from pvcap.model.heads.captioning import CaptionHead, Decoder
from pvcap.model.heads.search.beams import Beams, beam_search
from pvcap.model.heads.search.sampling import Draws, RandomStream, sample
from pvcap.model.heads.search.state import GPU_CHECK_INTERVAL, SearchResult, SearchState
from pvcap.model.ops.unmodified import is_hooked, structure

_MIN_BATCH = 16  # objects. Larger batches are padded to a power of two, so that graphs are few.
_WARM_UP_WORDS = 2  # every head allows so many
# A process may capture only one graph at a time, and a graph's memory serves one search at a time.
_LOCK = threading.Lock()


class _Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    search: Any
    """The `SearchState` that the graph works on."""
    buffers: list[Tensor]
    """Its tensors, and then its decoder's."""


class GraphedSearch:
    """`beam_search` and `sample`, each as one CUDA graph that is recorded for each size of batch.

    It gives way to those functions where no graph can stand in: off a GPU, in training mode, and
    for a head with hooks or with layers from outside torch and pvcap. The head's weights may
    change in place. If they move, the graphs are recorded afresh. A copy starts with no graphs.
    """

    def __init__(self) -> None:
        self._recordings: dict[object, _Recording] = {}
        self._recorded_head: object = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def __call__(
        self, head: CaptionHead, features: Tensor, context: Tensor, beams: int, keep: int = 1
    ) -> SearchResult:
        """As `beam_search`, with the same `head`, `features`, `context`, `beams` and `keep`."""
        if not _can_record(head, features.device):
            return beam_search(head, features, context, beams, keep)
        max_tokens = head.config.max_tokens
        words_per_replay = math.gcd(max_tokens, GPU_CHECK_INTERVAL)

        def new_search(batch_size: int) -> Beams:
            return Beams(batch_size, beams, keep, max_tokens, features.device, first_width=beams)

        with _graph_context(features.device):
            graph, search, _ = self._start(
                head, features, context, beams, new_search, words_per_replay
            )
            for length in range(words_per_replay, max_tokens + 1, words_per_replay):
                graph.replay()
                is_time_to_ask = length % GPU_CHECK_INTERVAL == 0 and length < max_tokens
                if is_time_to_ask and not search.can_improve[: len(features)].any():
                    break
            return _unpadded_result(search, len(features))

    def sample(
        self,
        head: CaptionHead,
        features: Tensor,
        context: Tensor,
        count: int,
        streams: Sequence[RandomStream],
    ) -> SearchResult:
        """As `sample`, with the same `head`, `features`, `context`, `count` and `streams`.

        It never asks whether all have ended, since one of many draws is nearly always long.
        """
        if not _can_record(head, features.device):
            return sample(head, features, context, count, streams)
        max_tokens = head.config.max_tokens

        def new_search(batch_size: int) -> Draws:
            return Draws(batch_size, count, max_tokens, head.vocabulary_size, features.device)

        with _graph_context(features.device):
            graph, draws, _ = self._start(head, features, context, count, new_search, 1)
            for _word in range(max_tokens):
                draws.draw_noise(streams)  # outside the graph, which so holds no generator
                graph.replay()
            return _unpadded_result(draws, len(features))

    def _start(
        self,
        head: CaptionHead,
        features: Tensor,
        context: Tensor,
        beams: int,
        new_search: Callable[[int], SearchState],
        words_per_replay: int,
    ) -> _Recording:
        """A recording that is ready for the first word of these objects."""
        weights = [(tensor.data_ptr(), tensor.dtype) for tensor in _weights(head)]
        if (weights, structure(head)) != self._recorded_head:
            self._recordings.clear()
            self._recorded_head = weights, structure(head)

        batch_size = max(_MIN_BATCH, 1 << (len(features) - 1).bit_length())
        num_missing = batch_size - len(features)
        features = pad(features, (0, 0, 0, num_missing))
        context = pad(context, (0, 0, 0, 0, 0, num_missing))

        def new_state() -> tuple[SearchState, Decoder]:
            return new_search(batch_size), head.start_static(features, context, beams)

        search, decoder = new_state()
        tensors = _tensors_of(search, decoder)
        key = (
            type(search),
            *((tensor.shape, tensor.dtype) for tensor in tensors),
            torch.is_autocast_enabled(features.device.type),
            torch.is_inference_mode_enabled(),
            torch.cuda.current_stream(),
        )
        if key in self._recordings:
            for buffer, tensor in zip(self._recordings[key].buffers, tensors, strict=True):
                buffer.copy_(tensor)
        else:
            graph = _record(search, decoder, words_per_replay, warm_up=new_state())
            self._recordings[key] = _Recording(graph, search, tensors)
        return self._recordings[key]


def has_cuda_graphs(device: torch.device) -> bool:
    """Whether `device` can replay a CUDA graph."""
    return device.type == "cuda"


def _can_record(head: CaptionHead, device: torch.device) -> bool:
    """Others' code might wait for the device, or count on being run for every word."""
    if not has_cuda_graphs(device) or is_hooked(head):
        return False
    return all(
        not layer.training and type(layer).__module__.startswith(("torch.nn.modules.", "pvcap."))
        for layer in head.modules()
    )


@contextmanager
def _graph_context(device: torch.device) -> Iterator[None]:
    """Autocast stays as it is, but for its cache of cast weights, which a graph would outlive."""
    is_autocast = torch.is_autocast_enabled(device.type)
    autocast = torch.autocast(device.type, enabled=is_autocast, cache_enabled=False)
    with _LOCK, torch.no_grad(), torch.cuda.device(device), autocast:
        yield


def _record(
    search: SearchState, decoder: Decoder, num_words: int, warm_up: tuple[SearchState, Decoder]
) -> "torch.cuda.CUDAGraph":
    """A graph that takes a search `num_words` further. Recording runs none of its kernels."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # libraries must set themselves up outside a capture
        _advance_in_place(*warm_up, _WARM_UP_WORDS)
    torch.cuda.current_stream().wait_stream(stream)
    gc.collect()  # freeing an old graph during a capture would spoil it
    graph = torch.cuda.CUDAGraph()
    # By default, a loader's thread that pins memory meanwhile would spoil it too.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        _advance_in_place(search, decoder, num_words)
    return graph


def _advance_in_place(search: SearchState, decoder: Decoder, num_words: int) -> None:
    """Add some words, and leave the new state in the tensors that held the old."""
    old_attributes = [(owner, vars(owner).copy()) for owner in (search, decoder)]
    for _ in range(num_words):
        parents, new_words = search.extend(decoder.log_probabilities())
        decoder.advance(parents.flatten(), new_words.flatten(), None)
    for owner, attributes in old_attributes:
        for name, buffer in attributes.items():
            if getattr(owner, name) is not buffer:
                setattr(owner, name, buffer.copy_(getattr(owner, name)))


def _weights(head: CaptionHead) -> list[Tensor]:
    return [*head.parameters(), *head.buffers()]


def _tensors_of(*owners: object) -> list[Tensor]:
    values = [value for owner in owners for value in vars(owner).values()]
    return [value for value in values if isinstance(value, Tensor)]


def _unpadded_result(search: SearchState, num_objects: int) -> SearchResult:
    """A copy, since the next search writes over the graph's tensors."""
    return SearchResult(*(part[:num_objects].clone() for part in search.result()))
