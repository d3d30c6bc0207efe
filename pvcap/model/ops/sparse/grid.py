"""Sorted, unique voxels, and the maps between them that convolutions follow."""

from collections.abc import Sized
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

if TYPE_CHECKING:
    from pvcap.model.ops.sparse.torch_backend import Backend

BITS = 16
MAX_CELL = (1 << BITS) - 16
"""Per axis. The gap above it keeps a neighbour's key from wrapping into another row."""


def cell_key(scene: Any, x: Any, y: Any, z: Any) -> Any:
    return (scene << 3 * BITS) + (x << 2 * BITS) + (y << BITS) + z


@dataclass(frozen=True, eq=False)
class Pairs:
    """Which input row feeds which output row, grouped by kernel offset.

    Within one offset, sources and targets both ascend, so the transpose needs no sorting.
    """

    sources: Tensor
    targets: Tensor
    counts: list[int]
    """Pairs per row of the weight."""
    inputs: int
    outputs: int
    cache: dict[Any, Any] = field(default_factory=dict)
    """For a back end, what it derives from `counts`. The transpose shares it."""

    def transposed(self) -> "Pairs":
        return Pairs(self.targets, self.sources, self.counts, self.outputs, self.inputs, self.cache)


class Grid:
    """The occupied cells of a batch, sorted by scene, x, y and z. Each map is built once.

    Its scenes may form equal `groups`, each with weights of its own. A weight then has a row
    for each offset and group, with the groups of one offset together.
    """

    def __init__(self, keys: Tensor, backend: "Backend", groups: int = 1, scenes: int = 1) -> None:
        """`scenes` is the number in one group. It matters only if there are several."""
        self.keys, self.backend, self.groups, self._scenes = keys, backend, groups, scenes
        self.cache: dict[Any, Any] = {}
        """Maps by what they are for. A back end may keep its own here."""

    @classmethod
    def of(
        cls, scene: Tensor, cells: Tensor, backend: "Backend", groups: int = 1, scenes: int = 1
    ) -> tuple[Self, Tensor]:
        """The grid of (N, 3) `cells`, each from 0 to MAX_CELL; and each one's row in it."""
        keys, rows = backend.unique(scene, cells)
        return cls(keys, backend, groups, scenes), rows

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def scene(self) -> Tensor:
        """(M,)."""
        return self.keys >> 3 * BITS

    @cached_property
    def cells(self) -> Tensor:
        """(M, 3)."""
        shifted = torch.stack([self.keys >> 2 * BITS, self.keys >> BITS, self.keys], 1)
        return shifted & (1 << BITS) - 1

    @cached_property
    def group(self) -> Tensor:
        """(M,)."""
        return self.scene // self._scenes if self.groups > 1 else torch.zeros_like(self.keys)

    @cached_property
    def membership(self) -> Tensor:
        """(M, groups): 1 at each voxel's group."""
        return (self.group[:, None] == torch.arange(self.groups, device=self.keys.device)).float()

    def neighbours(self, size: int) -> Pairs:
        """For a centred kernel of odd `size`, with its offsets in x, y, z order."""
        if ("neighbours", size) not in self.cache:
            own = torch.arange(len(self), dtype=torch.int32, device=self.keys.device)
            sources, targets, counts = own, own, [len(self)]
            if size > 1:
                reach = range(-(size // 2), size // 2 + 1)
                before = [cell_key(0, *offset) for offset in product(reach, repeat=3)][
                    : size**3 // 2
                ]
                ahead, behind, half = self.backend.find(self.keys, before)
                # The offsets after the centre mirror those before it, with the two ends swapped.
                sources = torch.cat([ahead, own, *behind.split(half)[::-1]])
                targets = torch.cat([behind, own, *ahead.split(half)[::-1]])
                counts = [*half, len(self), *half[::-1]]
            self.cache["neighbours", size] = self.pairs(sources, targets, counts, self)
        return self.cache["neighbours", size]

    def pooling(self, stride: int) -> "Pooling":
        if ("pooling", stride) not in self.cache:
            cells = self.cells // stride
            coarse, parent = Grid.of(self.scene, cells, self.backend, self.groups, self._scenes)
            x, y, z = (self.cells % stride).unbind(1)
            slot = (x * stride + y) * stride + z
            self.cache["pooling", stride] = Pooling(coarse, parent, slot, stride**3)
        return self.cache["pooling", stride]

    def pairs(self, sources: Tensor, targets: Tensor, counts: list[int], inputs: Sized) -> Pairs:
        """Pairs that end on this grid. Rows ascend by group, so only the counts need dividing."""
        if self.groups > 1:
            firsts = torch.arange(len(counts), device=targets.device) * self.groups
            offset = firsts.repeat_interleave(targets.new_tensor(counts), output_size=len(targets))
            rows = offset + self.group.index_select(0, targets)
            wanted = torch.arange(len(counts) * self.groups + 1, device=targets.device)
            counts = torch.searchsorted(rows, wanted).diff().tolist()
        return Pairs(sources, targets, counts, len(inputs), len(self))


@dataclass(frozen=True, eq=False)
class Pooling:
    """From a grid to one with larger cells."""

    coarse: Grid
    parent: Tensor
    """(M,) each fine voxel's row in `coarse`."""
    slot: Tensor
    """(M,) its position in that parent."""
    slots: int

    @cached_property
    def pairs(self) -> Pairs:
        order = torch.argsort(self.slot.to(torch.uint8), stable=True)
        counts = torch.bincount(self.slot, minlength=self.slots).tolist()
        return self.coarse.pairs(order.int(), self.parent[order].int(), counts, order)


def mean_by(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """(groups, C): the mean of the rows of `values` in each group. No group is empty."""
    sums = values.new_zeros(groups, values.shape[1])
    sums.scatter_add_(0, group[:, None].expand_as(values), values)
    sizes = group.new_zeros(groups).scatter_add_(0, group, torch.ones_like(group))
    return sums / sizes[:, None]
