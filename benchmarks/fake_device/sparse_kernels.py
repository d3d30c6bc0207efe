"""What the sparse convolution's Triton kernels write, in plain torch and for a whole launch.

Each function takes its kernel's arguments, by the same names. Shapes: K kernel offsets, M centres.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import batch_norm, pad

from pvcap.model.ops.sparse.grid import FIELD_BITS, cell_key

_UNDEFINED_ROW = 1 << 30  # for entries that no kernel may read, so that reading them is an error


def _search(
    neighbour_keys: Tensor, centre_keys: Tensor, kernel_size: int, stride: int
) -> tuple[Tensor, Tensor]:
    """(K, M) each centre's neighbour at each offset, and whether it has one there."""
    steps = torch.arange(kernel_size) - (kernel_size - stride) // 2
    offset_keys = cell_key(0, *torch.cartesian_prod(steps, steps, steps).unbind(1))
    cell_bits = centre_keys & ((1 << (3 * FIELD_BITS)) - 1)
    wanted = centre_keys + cell_bits * (stride - 1) + offset_keys[:, None]
    rows = torch.searchsorted(neighbour_keys, wanted).clamp_(max=len(neighbour_keys) - 1)
    return rows, neighbour_keys[rows] == wanted


def _pairs(
    neighbour_keys: Tensor,
    centre_keys: Tensor,
    block_starts: Tensor,
    neighbour_rows: Tensor | None,
    centre_rows: Tensor | None,
    KERNEL_SIZE: int,
    STRIDE: int,
    BLOCK: int,
    **_: Any,
) -> None:
    rows, is_pair = _search(neighbour_keys, centre_keys, KERNEL_SIZE, STRIDE)
    if neighbour_rows is None or centre_rows is None:
        by_block = pad(is_pair, (0, -len(centre_keys) % BLOCK)).view(-1, BLOCK)
        block_starts[:] = pad(by_block.sum(1), (1, 0))
        return
    offsets, centres = is_pair.nonzero(as_tuple=True)
    neighbour_rows.fill_(_UNDEFINED_ROW)[: len(centres)] = rows[offsets, centres]
    centre_rows.fill_(_UNDEFINED_ROW)[: len(centres)] = centres


def _table(
    neighbour_keys: Tensor,
    centre_keys: Tensor,
    neighbours: Tensor,
    masks: Tensor,
    parents: Tensor | None,
    child_masks: Tensor | None,
    KERNEL_SIZE: int,
    STRIDE: int,
    **_: Any,
) -> None:
    rows, is_pair = _search(neighbour_keys, centre_keys, KERNEL_SIZE, STRIDE)
    bits = is_pair.int() << torch.arange(len(rows), dtype=torch.int32)[:, None]
    neighbours[:] = rows.where(is_pair, _UNDEFINED_ROW).T
    masks[:] = bits.sum(0)
    if parents is not None and child_masks is not None:
        parents[rows[is_pair], 0] = is_pair.nonzero()[:, 1].int()
        child_masks[rows[is_pair]] = bits[is_pair]


def _group_starts(
    centre_rows: Tensor,
    offset_starts: Tensor,
    first_row_of_group: Tensor,
    matrix_starts: Tensor,
    **_: Any,
) -> None:
    offset_keys = torch.arange(len(offset_starts) - 1) * _UNDEFINED_ROW
    pair_keys = offset_keys.repeat_interleave(offset_starts.diff())
    pair_keys += centre_rows[: len(pair_keys)]
    first_keys = (offset_keys[:, None] + first_row_of_group).flatten()
    matrix_starts[:-1] = torch.searchsorted(pair_keys, first_keys)
    matrix_starts[-1] = len(pair_keys)


def _runs_of_matrices(matrix_starts: Tensor) -> tuple[list[int], list[int]]:
    """The matrices that have any pairs, and how many each has."""
    counts = matrix_starts.diff()
    matrices = counts.nonzero()[:, 0]
    return matrices.tolist(), counts[matrices].tolist()


def _gathered(values: Tensor, rows: Tensor, counts: list[int]) -> tuple[Tensor, ...]:
    return values.float().index_select(0, rows[: sum(counts)]).split(counts)


def _forward(
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    input_rows: Tensor,
    output_rows: Tensor,
    matrix_starts: Tensor,
    **_: Any,
) -> None:
    matrices, counts = _runs_of_matrices(matrix_starts)
    weight = weight.to(x.dtype).float()
    inputs = _gathered(x, input_rows, counts)
    products = [rows @ weight[matrix] for matrix, rows in zip(matrices, inputs, strict=True)]
    out.index_add_(0, output_rows[: sum(counts)].long(), torch.cat(products))


def _weight_gradient(
    x: Tensor,
    grad_out: Tensor,
    grad_weight: Tensor,
    input_rows: Tensor,
    output_rows: Tensor,
    matrix_starts: Tensor,
    **_: Any,
) -> None:
    assert x.dtype == grad_out.dtype, "`tl.dot` takes operands of one type"
    matrices, counts = _runs_of_matrices(matrix_starts)
    inputs = _gathered(x, input_rows, counts)
    gradients = _gathered(grad_out, output_rows, counts)
    for matrix, rows, row_gradients in zip(matrices, inputs, gradients, strict=True):
        grad_weight[matrix].addmm_(rows.T, row_gradients)


def _epilogue(
    sums: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    norm_mean: Tensor | None,
    norm_variance: Tensor | None,
    norm_eps: float,
    residual: Tensor | None,
    **_: Any,
) -> Tensor:
    if norm_weight is None:
        return sums
    normed = batch_norm(sums, norm_mean, norm_variance, norm_weight, norm_bias, eps=norm_eps)
    return (normed if residual is None else normed + residual).relu_()


def _finish(partial_sums: Tensor, out: Tensor, CLEARS_SUMS: bool, **epilogue: Any) -> None:
    out[:] = _epilogue(partial_sums.sum(0), **epilogue)
    if CLEARS_SUMS:
        partial_sums.zero_()


def _sorted(
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    input_rows: Tensor,
    masks: Tensor,
    order: Tensor,
    IS_MIRRORED: bool,
    **epilogue: Any,
) -> None:
    row_masks = torch.empty_like(masks).index_copy_(0, order, masks)
    has_input = (row_masks[:, None] >> torch.arange(len(weight))) & 1 == 1
    inputs = pad(x.float(), (0, 0, 0, 1))[input_rows.where(has_input, -1)]
    weight = (weight.flip(0) if IS_MIRRORED else weight).to(x.dtype).float()
    sums = _epilogue(inputs.flatten(1) @ weight.flatten(0, 1), **epilogue)
    out.zero_().view(-1, *sums.shape)[0] = sums  # the first split takes every offset


def _nothing(**_: Any) -> None:
    """For a kernel that only prepares sums, which the next one's form here computes itself."""


def _norm_relu(
    sums: Tensor,
    residual: Tensor | None,
    out: Tensor,
    standardised: Tensor,
    scale: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
    running_mean: Tensor,
    running_variance: Tensor,
    eps: float,
    momentum: float,
    CLEARS_SUMS: bool,
    **_: Any,
) -> None:
    values = batch_norm(
        sums.float(), running_mean, running_variance, training=True, momentum=momentum, eps=eps
    )
    standardised[:] = values
    scale[:] = norm_weight * (sums.float().var(0, correction=0) + eps).rsqrt()
    out[:] = (values * norm_weight + norm_bias + (0 if residual is None else residual)).relu_()
    if CLEARS_SUMS:
        sums.zero_()


def _norm_gradient(
    grad_out: Tensor,
    out: Tensor,
    standardised: Tensor,
    scale: Tensor,
    grad_sums: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_residual: Tensor | None,
    **_: Any,
) -> None:
    gradient = grad_out.float() * (out > 0)
    grad_weight[:] = (gradient * standardised).sum(0)
    grad_bias[:] = gradient.sum(0)
    grad_sums[:] = scale * (gradient - (grad_bias + standardised * grad_weight) / len(out))
    if grad_residual is not None:
        grad_residual[:] = gradient


SPARSE_FORMS: dict[str, Callable[..., None]] = {
    "_pairs_kernel": _pairs,
    "_table_kernel": _table,
    "_group_starts_kernel": _group_starts,
    "_forward_kernel": _forward,
    "_weight_gradient_kernel": _weight_gradient,
    "_finish_kernel": _finish,
    "_sorted_kernel": _sorted,
    "_moments_kernel": _nothing,
    "_norm_relu_kernel": _norm_relu,
    "_gradient_sums_kernel": _nothing,
    "_norm_gradient_kernel": _norm_gradient,
}
"""Those functions, by their kernels' names."""
