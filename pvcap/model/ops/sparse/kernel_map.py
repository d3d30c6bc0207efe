"""The list of which input voxel feeds which output voxel, which is all that a convolution needs."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor


@dataclass(frozen=True, eq=False)
class KernelMap:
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
