"""`Decoding` for a CPU, on Numba kernels."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from pvcap.model.ops.decoding.row_kernels import COLUMNS
from pvcap.model.ops.decoding.word_kernels import Memory, Weights, step
from pvcap.model.ops.sparse.numba_backend import threads

if TYPE_CHECKING:
    from pvcap.model.heads.captioning.transformer import CaptionHead

_CACHED = 128  # rows that stay in a core's own cache


class CompiledDecoding:
    def __init__(self, head: "CaptionHead", objects: Tensor, context: Tensor) -> None:
        config, size = head.config, context.shape[1]
        self._head, self._weights = head, _weights(head)
        self._x, self._objects = head.prefix(objects), np.arange(len(objects))
        self._past, self._used = self._objects[:, None].copy(), len(objects)
        front, depth = (len(objects), config.layers, config.heads), config.width // config.heads
        self._memory = Memory(
            context.detach().contiguous().numpy(),
            _panels(front, depth, size),
            _panels(front, size, depth),
            np.empty((self._used, config.layers, 2 * config.width), np.float32),
        )

    def log_probabilities(self) -> Tensor:
        x = self._x + self._head.positions[self._past.shape[1] - 1]
        out = x.new_empty(len(x), self._head.embedding.num_embeddings)
        state = self._objects, self._past, self._weights, self._memory
        shares = threads() * -(-len(x) // (_CACHED * threads()))
        step(x.numpy(), *state, shares, out.numpy())
        return out

    def advance(self, beams: Tensor, words: Tensor, objects: Tensor | None) -> None:
        used, kept = self._used, self._memory.words
        if used + len(words) > len(kept):
            left = self._head.config.max_tokens - self._past.shape[1]
            room = np.empty((used + len(words) * left, *kept.shape[1:]), np.float32)
            room[:used], self._memory = kept[:used], self._memory._replace(words=room)
        self._x, self._used = self._head.embed(words), used + len(words)
        self._past = np.column_stack([self._past[beams.numpy()], np.arange(used, self._used)])
        if objects is not None:
            self._objects = self._objects[objects.numpy()]


def _weights(head: "CaptionHead") -> Weights:
    """Laid out afresh for each search, since training changes them in between."""
    norms = [own for own in head.layers.modules() if isinstance(own, nn.LayerNorm)] + [head.norm]
    names = "word_keys.1", "word_out", "context_query.1", "context_keys", "context_out"
    return Weights(
        torch.stack([torch.stack([own.weight, own.bias]) for own in norms]).numpy(),
        *(_packed(own)[0] for own in (head.context[0], head.context[2], head.embedding)),
        *(
            _packed(*(layer.get_submodule(name) for layer in head.layers))
            for name in (*names, "feed_forward.1", "feed_forward.3")
        ),
    )


def _panels(front: tuple[int, ...], inputs: int, outputs: int) -> np.ndarray:
    return np.zeros((*front, -(-outputs // COLUMNS), inputs + 1, COLUMNS), np.float32)


def _packed(*modules: Any) -> np.ndarray:
    outputs, inputs = modules[0].weight.shape
    panels = _panels((len(modules),), inputs, outputs)
    for own, module in zip(torch.from_numpy(panels), modules, strict=True):
        bias = getattr(module, "bias", torch.zeros(outputs))
        for to, part in ((own[:, :-1], module.weight), (own[:, -1:], bias[:, None])):
            if outputs % COLUMNS:
                part = nn.functional.pad(part, (0, 0, 0, -outputs % COLUMNS))
            to.copy_(part.unflatten(0, (-1, COLUMNS)).mT)
    return panels
