"""Which voxels a convolution connects, as a rule that a GPU searches without the host."""

from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from pvcap.model.ops.sparse.kernel_map import ConvolutionMap

MAX_SMALL_VOLUME = 27
"""The most offsets that a small kernel has. A voxel's neighbours then fit the bits of an int32."""


@dataclass(frozen=True, eq=False)
class Stencil(ConvolutionMap):
    """The rule that the cell `stride × centre + offset` feeds the cell `centre`.

    It stands for a `KernelMap` whose pairs are not yet listed. `pair_lists` and `neighbour_table`
    find them on the device, when a kernel first needs them.

    Attributes:
        neighbour_keys: The sorted keys of the input voxels, or of the outputs if transposed.
        centre_keys: The sorted keys of the output voxels, or of the inputs if transposed.
        kernel_size: The side of the kernel.
        stride: 1 for a submanifold convolution, and otherwise `kernel_size`.
        num_groups: The number of groups of scenes that have separate weights.
        scenes_per_group: The number of scenes in each group.
        workspace: The grids' `workspace`.
        is_transposed: Whether the centres feed the neighbours.
        cache: What has been found so far. The transpose shares it.
    """

    neighbour_keys: Tensor
    centre_keys: Tensor
    kernel_size: int
    stride: int
    num_groups: int
    scenes_per_group: int
    workspace: dict[str, Any]
    is_transposed: bool = False
    cache: dict[Any, Any] = field(default_factory=dict)

    @property
    def volume(self) -> int:
        """The number of the kernel's offsets."""
        return self.kernel_size**3

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of matrices in a weight, of input rows and of output rows."""
        num_matrices = self.volume * self.num_groups
        if self.is_transposed:
            return num_matrices, len(self.centre_keys), len(self.neighbour_keys)
        return num_matrices, len(self.neighbour_keys), len(self.centre_keys)

    def transposed(self) -> "Stencil":
        """Swap inputs and outputs, for a transposed convolution or an input gradient."""
        return replace(self, is_transposed=not self.is_transposed)
