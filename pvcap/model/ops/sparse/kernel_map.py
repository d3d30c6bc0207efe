"""The list of which input voxel feeds which output voxel, which is all that a convolution needs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from pvcap.errors import PvcapError


class ConvolutionMap(ABC):
    """Which rows a convolution connects, in the form that one back end's kernels follow."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The numbers of matrices in a weight, of input rows and of output rows."""

    @abstractmethod
    def transposed(self) -> "ConvolutionMap":
        """Swap inputs and outputs, for a transposed convolution or an input gradient."""

    def check_shapes(self, x: Tensor, weight: Tensor) -> None:
        """Refuse operands that do not fit this map, since the kernels check no bounds.

        Args:
            x: The features to convolve.
            weight: The weight to convolve them with.

        Raises:
            PvcapError: Unless `x` is (input rows, in_channels), and `weight` is
                (matrices, in_channels, out_channels).
        """
        wanted_matrices, num_inputs, _ = self.shape
        num_matrices, in_channels, _ = weight.shape
        if x.shape != (num_inputs, in_channels):
            raise PvcapError(
                f"A sparse convolution got features of shape {tuple(x.shape)}. Give it a row for "
                f"each input voxel and a column for each channel: {(num_inputs, in_channels)}."
            )
        if num_matrices != wanted_matrices:
            raise PvcapError(
                f"A sparse convolution's weight has {num_matrices} matrices, and its kernel map "
                f"needs {wanted_matrices}. Make the kernel size odd if it is submanifold, or "
                "else equal to the pooling's stride, and give the layer the grid's num_groups."
            )


@dataclass(frozen=True, eq=False)
class KernelMap(ConvolutionMap):
    """The P pairs of an input row and an output row that a sparse convolution connects.

    This is MinkowskiEngine's kernel map, SparseConvNet's rulebook and spconv's indice pairs.

    The pairs are sorted by kernel offset, which is the first axis of a weight. Each pair of
    offset k adds `x[input_row] @ weight[k]` to `out[output_row]`. Within one offset, input rows and
    output rows both ascend, so the transpose needs no sorting.

    Attributes:
        input_rows: (P,) int32 rows of the input features.
        output_rows: (P,) int32 rows of the output features.
        pair_counts: The number of pairs of each kernel offset.
        num_inputs: The number of input voxels.
        num_outputs: The number of output voxels.
        cache: Whatever a back end derives from `pair_counts`. The transpose shares it.
    """

    input_rows: Tensor
    output_rows: Tensor
    pair_counts: list[int]
    num_inputs: int
    num_outputs: int
    cache: dict[Any, Any] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of matrices in a weight, of input rows and of output rows."""
        return len(self.pair_counts), self.num_inputs, self.num_outputs

    def transposed(self) -> "KernelMap":
        """Swap inputs and outputs, for a transposed convolution or an input gradient."""
        return KernelMap(
            input_rows=self.output_rows,
            output_rows=self.input_rows,
            pair_counts=self.pair_counts,
            num_inputs=self.num_outputs,
            num_outputs=self.num_inputs,
            cache=self.cache,
        )
