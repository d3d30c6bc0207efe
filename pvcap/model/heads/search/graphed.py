"""Searches that replay a CUDA graph, in place of launching a hundred small kernels for each word.

A graph repeats the same kernels on the same memory, and runs no Python. So here every shape is
fixed: the batch is padded, no object leaves it, and all the beams are there from the first word.
The graph adds one word, and writes the new state over the old. It is replayed up to the longest
length, so the host never has to ask whether the captions have ended.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from pvcap.model.heads.captioning import CaptionHead, Decoder
from pvcap.model.heads.search.beams import Beams, beam_search
from pvcap.model.heads.search.sampling import Draws, RandomStream, sample
from pvcap.model.heads.search.state import SearchResult, SearchState
from pvcap.model.ops.cuda_graph import graph_stream, record_graph
from pvcap.model.ops.tf32 import allows_tf32, tf32_products
from pvcap.model.ops.unmodified import is_hooked, structure

_MIN_BATCH = 16  # objects. Larger batches are padded to a power of two, so that graphs are few.
# A process may capture only one graph at a time, and a graph's memory serves one search at a time.
_LOCK = threading.Lock()


class _Recording(NamedTuple):
    add_word: Callable[[], None]
    """It replays the graph."""
    search: Any
    """The `SearchState` that the graph works on."""
    buffers: list[Tensor]
    """Its tensors, and then its decoder's."""


class GraphedSearch:
    """`beam_search` and `sample` by a CUDA graph, which is recorded once for each size of batch.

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

        def new_search(batch_size: int) -> Beams:
            return Beams(batch_size, beams, keep, max_tokens, features.device, first_width=beams)

        with _graph_context(features.device):
            add_word, search, _ = self._start(head, features, context, beams, new_search)
            for _position in range(max_tokens):
                add_word()
            return _unpadded_result(search, len(features))

    def sample(
        self,
        head: CaptionHead,
        features: Tensor,
        context: Tensor,
        count: int,
        streams: Sequence[RandomStream],
    ) -> SearchResult:
        """As `sample`, with the same `head`, `features`, `context`, `count` and `streams`."""
        if not _can_record(head, features.device):
            return sample(head, features, context, count, streams)
        max_tokens = head.config.max_tokens

        def new_search(batch_size: int) -> Draws:
            return Draws(batch_size, count, max_tokens, head.vocabulary_size, features.device)

        with _graph_context(features.device):
            add_word, draws, _ = self._start(head, features, context, count, new_search)
            for _position in range(max_tokens):
                draws.draw_noise(streams)  # outside the graph, which so holds no generator
                add_word()
            return _unpadded_result(draws, len(features))

    def _start(
        self,
        head: CaptionHead,
        features: Tensor,
        context: Tensor,
        beams: int,
        new_search: Callable[[int], SearchState],
    ) -> _Recording:
        """A recording that is ready for the first word of these objects."""
        weights = [*head.parameters(), *head.buffers()]
        head_layout = [(weight.data_ptr(), weight.dtype) for weight in weights], structure(head)
        if head_layout != self._recorded_head:
            self._recordings.clear()
            self._recorded_head = head_layout

        device = features.device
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
            torch.is_autocast_enabled(device.type),
            allows_tf32(),
            graph_stream(device),
        )
        if key in self._recordings:
            for buffer, tensor in zip(self._recordings[key].buffers, tensors, strict=True):
                buffer.copy_(tensor)
        else:
            work = partial(_add_word_in_place, search, decoder)
            warm_up = partial(_add_word_in_place, *new_state())
            self._recordings[key] = _Recording(record_graph(work, warm_up, device), search, tensors)
        return self._recordings[key]


def _can_record(head: CaptionHead, device: torch.device) -> bool:
    """Others' code might wait for the device, or count on being run for every word."""
    if graph_stream(device) is None or is_hooked(head):
        return False
    return all(
        not layer.training and type(layer).__module__.startswith(("torch.nn.modules.", "pvcap."))
        for layer in head.modules()
    )


@contextmanager
def _graph_context(device: torch.device) -> Iterator[None]:
    """A graph outlives its first call, so it may hold no inference tensors or cached casts."""
    is_autocast = torch.is_autocast_enabled(device.type)
    with (
        _LOCK,
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast(device.type, enabled=is_autocast, cache_enabled=False),
        tf32_products(device),  # so that a graph is the same whoever happens to record it
    ):
        yield


def _add_word_in_place(search: SearchState, decoder: Decoder) -> None:
    """Add a word, and leave the new state in the tensors that held the old."""
    old_attributes = [(owner, vars(owner).copy()) for owner in (search, decoder)]
    parents, new_words = search.extend(decoder.log_probabilities())
    decoder.advance(parents.flatten(), new_words.flatten(), None)
    for owner, attributes in old_attributes:
        for name, buffer in attributes.items():
            if getattr(owner, name) is not buffer:
                setattr(owner, name, buffer.copy_(getattr(owner, name)))


def _tensors_of(*owners: object) -> list[Tensor]:
    values = [value for owner in owners for value in vars(owner).values()]
    return [value for value in values if isinstance(value, Tensor)]


def _unpadded_result(search: SearchState, num_objects: int) -> SearchResult:
    """A copy, since the next search writes over the graph's tensors."""
    return SearchResult(*(part[:num_objects].clone() for part in search.result()))
