"""Searches that replay a CUDA graph, in place of launching a hundred small kernels for each word.

A graph repeats the same kernels on the same memory, and runs no Python. So here every shape is
fixed: the batch is padded, no object leaves it, and a search runs to the longest length.

A beam search is one graph. Sampling needs fresh noise between words, so its graph adds one word,
writes the new state over the old, and is replayed for each.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pvcap.model.heads.captioning import CaptionHead
from pvcap.model.heads.search.beams import beam_search
from pvcap.model.heads.search.results import SearchResult
from pvcap.model.heads.search.sampling import Draws, RandomStream, sample
from pvcap.model.ops.cuda_graph import graph_stream, record_graph
from pvcap.model.ops.tf32 import allows_tf32, tf32_products
from pvcap.model.ops.unmodified import is_hooked, structure

_MIN_BATCH = 16  # objects
# A process may capture only one graph at a time, and a graph's memory serves one search at a time.
_LOCK = threading.Lock()


class _Beams:
    """A whole beam search, as the work of a graph."""

    def __init__(
        self, head: CaptionHead, features: Tensor, context: Tensor, beams: int, keep: int
    ) -> None:
        self._features = _padded_copy(features)
        self._context = _padded_copy(context)
        self._search = partial(beam_search, head, beams=beams, keep=keep, prune_interval=0)

    def load(self, features: Tensor, context: Tensor) -> None:
        self._features[: len(features)] = features
        self._context[: len(context)] = context

    def run(self) -> None:
        self.result = self._search(self._features, self._context)


class _NextDraws:
    """One word of sampling, as the work of a graph."""

    def __init__(self, head: CaptionHead, features: Tensor, context: Tensor, count: int) -> None:
        self._start_afresh = partial(_NextDraws, head, count=count)
        self._decoder = head.start_static(_padded_copy(features), _padded_copy(context), count)
        sizes = _batch_size(features), count, head.config.max_tokens, head.vocabulary_size
        self.draws = Draws(*sizes, features.device)
        state = [*vars(self.draws).values(), *vars(self._decoder).values()]
        self._tensors = [value for value in state if isinstance(value, Tensor)]

    def load(self, features: Tensor, context: Tensor) -> None:
        start = self._start_afresh(features, context)
        for tensor, first_values in zip(self._tensors, start._tensors, strict=True):
            tensor.copy_(first_values)

    def run(self) -> None:
        """`draws` changes its tensors in place. The decoder's new ones are copied into its old."""
        decoder = self._decoder
        old_attributes = vars(decoder).copy()
        decoder.advance(*self.draws.extend(decoder.log_probabilities()), None)
        for name, old_tensor in old_attributes.items():
            if getattr(decoder, name) is not old_tensor:
                setattr(decoder, name, old_tensor.copy_(getattr(decoder, name)))


class GraphedSearch:
    """`beam_search` and `sample` by a CUDA graph, which is recorded once for each size of batch.

    It gives way to those functions where no graph can stand in: off a GPU, in training mode, and
    for a head with hooks or with layers from outside torch and pvcap. The head's weights may
    change in place. If they move, the graphs are recorded afresh. A copy starts with no graphs.
    """

    def __init__(self) -> None:
        self._recordings: dict[object, tuple[Callable[[], None], _Beams | _NextDraws]] = {}
        self._recorded_head: object = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def __call__(
        self, head: CaptionHead, features: Tensor, context: Tensor, beams: int, keep: int = 1
    ) -> SearchResult:
        """As `beam_search`, with the same `head`, `features`, `context`, `beams` and `keep`."""
        if not _can_record(head, features.device):
            return beam_search(head, features, context, beams, keep)
        with _graph_context(features.device):
            replay, work = self._load(_Beams, head, features, context, beams, keep)
            replay()
            return _unpadded_copy(work.result, len(features))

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
        with _graph_context(features.device):
            replay, work = self._load(_NextDraws, head, features, context, count)
            for _position in range(head.config.max_tokens):
                work.draws.draw_noise(streams)
                replay()
            return _unpadded_copy(work.draws.result(), len(features))

    def _load(
        self,
        kind: type[_Beams | _NextDraws],
        head: CaptionHead,
        features: Tensor,
        context: Tensor,
        *options: int,
    ) -> tuple[Callable[[], None], Any]:
        """A graph's replay function, and its work of this `kind`, loaded with these objects."""
        weights = [*head.parameters(), *head.buffers()]
        addresses = [(weight.data_ptr(), weight.dtype) for weight in weights]
        head_layout = head, addresses, structure(head)  # another head may reuse freed addresses
        if head_layout != self._recorded_head:
            self._recordings.clear()
            self._recorded_head = head_layout

        device = features.device
        key = (
            kind,
            options,
            _batch_size(features),
            *((tensor.shape[1:], tensor.dtype) for tensor in (features, context)),
            torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type),
            allows_tf32(),
            graph_stream(device),
        )
        if key in self._recordings:
            _, work = self._recordings[key]
            work.load(features, context)
        else:
            work = kind(head, features, context, *options)
            rehearsal = kind(head, features, context, *options)
            self._recordings[key] = record_graph(work.run, rehearsal.run, device), work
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


def _batch_size(objects: Tensor) -> int:
    """A power of two, so that few graphs are recorded."""
    return max(_MIN_BATCH, 1 << (len(objects) - 1).bit_length())


def _padded_copy(objects: Tensor) -> Tensor:
    padded = objects.new_zeros(_batch_size(objects), *objects.shape[1:])
    padded[: len(objects)] = objects
    return padded


def _unpadded_copy(result: SearchResult, num_objects: int) -> SearchResult:
    """A copy, since the next search writes over the graph's tensors."""
    return SearchResult(*(part[:num_objects].clone() for part in result))
