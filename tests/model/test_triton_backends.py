"""Both Triton back ends against the plain one: compiled on a GPU, and interpreted without."""

import pytest
import torch

from pvcap import PvcapError
from pvcap.model.ops.sparse import (
    Backend,
    BatchNorm,
    StridedConv,
    SubmanifoldConv,
    TransposedConv,
    VoxelGrid,
)
from pvcap.model.ops.sparse.grid import MAX_CELL

pytest.importorskip("triton")
from pvcap.model.ops.sparse import sorted_backend, training_norm, triton_backend
from pvcap.model.ops.sparse.pair_lists import pair_lists
from pvcap.model.ops.sparse.sorted_backend import SortedBackend
from pvcap.model.ops.sparse.triton_backend import TritonBackend

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = [pytest.mark.gpu] if DEVICE == "cuda" else []


def make_grid(backend, num_points=90, num_groups=1, corner=0):
    """Three scenes, with cells in a cube of side 6. With groups, the third group is empty."""
    generator = torch.manual_seed(num_points)
    scene = torch.tensor([0, 1, 3])[torch.randint(3, (num_points,), generator=generator)]
    cells = corner + torch.randint(6, (num_points, 3), generator=generator)
    return VoxelGrid.from_cells(scene.to(DEVICE), cells.to(DEVICE), backend, num_groups)[0]


def layer_inputs(layer, grid):
    """The same random features for any back end, and the layer's second argument."""
    pooling = grid.pooling(layer.kernel_size)
    num_rows = len(pooling.coarse if isinstance(layer, TransposedConv) else grid)
    x = torch.randn(num_rows, layer.weight.shape[1], generator=torch.manual_seed(1)).to(DEVICE)
    return x, grid if isinstance(layer, SubmanifoldConv) else pooling


def output_and_gradients(layer, grid):
    x, second = layer_inputs(layer, grid)
    out = layer(x.requires_grad_(), second)
    grad_out = torch.randn(out.shape, generator=torch.manual_seed(2)).to(out)
    return out, *torch.autograd.grad(out, (x, layer.weight), grad_out)


@pytest.mark.parametrize(
    ("size", "is_pooling", "num_points", "num_groups", "corner"),
    [
        (1, False, 1, 1, 0),
        (3, False, 600, 1, 0),
        (3, False, 90, 4, MAX_CELL - 5),
        (5, False, 90, 4, 0),
        (2, True, 600, 1, MAX_CELL - 5),
        (3, True, 90, 4, 7),
    ],
)
def test_pairs_found_on_the_device_are_the_kernel_map(
    size, is_pooling, num_points, num_groups, corner
):
    def map_of(backend):
        grid = make_grid(backend, num_points, num_groups, corner)
        if is_pooling:
            return backend.pooling_map(grid.pooling(size))
        return backend.submanifold_map(grid, size)

    expected = map_of(Backend())
    pairs = pair_lists(map_of(TritonBackend()))
    assert pairs.matrix_starts.diff().tolist() == expected.pair_counts
    num_pairs = sum(expected.pair_counts)
    assert pairs.input_rows[:num_pairs].equal(expected.input_rows)
    assert pairs.output_rows[:num_pairs].equal(expected.output_rows)


@pytest.mark.parametrize(
    ("layer_class", "size", "channels", "num_points", "num_groups", "min_programs"),
    [
        (SubmanifoldConv, 3, (50, 19), 90, 1, 0),
        (SubmanifoldConv, 3, (5, 19), 90, 1, 8),
        (SubmanifoldConv, 3, (3, 5), 1, 1, 4),
        (SubmanifoldConv, 1, (3, 5), 90, 1, 12),
        (StridedConv, 2, (5, 150), 90, 1, 0),
        (TransposedConv, 3, (7, 19), 90, 1, 0),
        (StridedConv, 3, (7, 19), 30, 4, 0),
    ],
)
def test_the_sorted_kernel_gives_the_plain_values_and_gradients(
    layer_class, size, channels, num_points, num_groups, min_programs, monkeypatch
):
    monkeypatch.setattr(sorted_backend, "MIN_PROGRAMS", min_programs)  # 0 turns split-K off
    torch.manual_seed(0)
    layer = layer_class(*channels, size, num_groups, std=0.2).to(DEVICE)
    actual = output_and_gradients(layer, make_grid(SortedBackend(), num_points, num_groups))
    expected = output_and_gradients(layer, make_grid(Backend(), num_points, num_groups))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("backend", "min_programs"), [(TritonBackend(), 0), (SortedBackend(), 0), (SortedBackend(), 4)]
)
@pytest.mark.parametrize("has_residual", [False, True])
@torch.no_grad()
def test_the_fused_norm_residual_and_relu(backend, min_programs, has_residual, monkeypatch):
    monkeypatch.setattr(sorted_backend, "MIN_PROGRAMS", min_programs)
    layer = StridedConv(7, 19, 2, std=0.3).to(DEVICE)
    norm = BatchNorm(19, eps=0.1).to(DEVICE).eval()
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        values.uniform_(0.2, 2)
    x, pooling = layer_inputs(layer, make_grid(Backend()))
    residual = torch.randn(19, len(pooling.coarse)).to(DEVICE).T if has_residual else None
    expected = layer.with_norm_relu(x, pooling, norm, residual)

    monkeypatch.setattr(BatchNorm, "forward", None)  # so that only a fused kernel can answer
    actual = layer.with_norm_relu(*layer_inputs(layer, make_grid(backend)), norm, residual)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("backend", "channels", "has_residual"),
    [(TritonBackend(), 150, True), (SortedBackend(), 19, False)],
)
def test_the_fused_layer_trains_as_the_plain_layers_do(
    backend, channels, has_residual, monkeypatch
):
    monkeypatch.setattr(training_norm, "_BLOCK_VALUES", 256)
    monkeypatch.setattr(training_norm, "_MAX_ROW_PROGRAMS", 5)  # so that each has several blocks

    def plain_layer(layer, x, grid, norm, residual=None):
        return (norm(x @ layer.weight[0]) + (0 if residual is None else residual)).relu()

    def two_layers(run, dtype):
        torch.manual_seed(0)
        layer = SubmanifoldConv(7, channels, 1, std=0.3).to(DEVICE, dtype)
        norm = BatchNorm(channels, eps=0.1, momentum=0.3)
        norm.weight.data.uniform_(0.2, 2)
        norm.to(DEVICE, dtype)
        x, grid = layer_inputs(layer, make_grid(backend))
        x = (x + 100).to(dtype).requires_grad_()  # a mean that would drown plain sums of squares
        first = run(layer, x, grid, norm)
        out = run(layer, first[:, :7], grid, norm, first if has_residual else None)
        grad_out = torch.randn(out.shape, generator=torch.manual_seed(2)).to(out)
        gradients = torch.autograd.grad(out, (x, layer.weight, *norm.parameters()), grad_out)
        return out, *gradients, norm.running_mean, norm.running_var

    expected = two_layers(plain_layer, torch.float64)
    monkeypatch.setattr(BatchNorm, "forward", None)  # so that only a fused kernel can answer
    actual = two_layers(SubmanifoldConv.with_norm_relu, torch.float32)
    for ours, plain in zip(actual, expected, strict=True):
        assert (ours - plain).norm() < 2e-4 * plain.norm()


@torch.no_grad()
def test_fused_layers_leave_no_sums_for_the_next(monkeypatch):
    down = StridedConv(3, 5, 2, std=0.3).to(DEVICE)
    up = TransposedConv(5, 5, 2, std=0.3).to(DEVICE)
    norm = BatchNorm(5).to(DEVICE).eval()

    def down_up_down(x, pooling):
        coarse = down.with_norm_relu(x, pooling, norm)
        fine = up.with_norm_relu(coarse, pooling, norm)  # needs a larger buffer
        return down.with_norm_relu(fine[:, :3], pooling, norm)

    expected = down_up_down(*layer_inputs(down, make_grid(Backend())))
    inputs = layer_inputs(down, make_grid(TritonBackend()))
    torch.testing.assert_close(down_up_down(*inputs), expected)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(triton_backend, "finish", None)  # as if memory ran out between the launches
        down_up_down(*inputs)
    torch.testing.assert_close(down_up_down(*inputs), expected)


def test_weight_gradients_share_one_buffer_and_no_sums():
    down = StridedConv(3, 5, 2, std=0.3).to(DEVICE)
    up = TransposedConv(5, 3, 2, std=0.3).to(DEVICE)

    def gradients_of_two_passes(backend):
        x, pooling = layer_inputs(down, make_grid(backend, 30))
        loss = up(down(x, pooling), pooling).square().sum()
        weights = down.weight, up.weight
        return [torch.autograd.grad(loss, weights, retain_graph=True) for _ in range(2)]

    first, second = gradients_of_two_passes(TritonBackend())
    torch.testing.assert_close([first, second], gradients_of_two_passes(Backend()))
    assert len({gradient.untyped_storage().data_ptr() for gradient in first}) == 1


@pytest.mark.parametrize("option", ["affine", "track_running_stats"])
@torch.no_grad()
def test_a_norm_without_weights_or_statistics_is_not_fused(option):
    layer = SubmanifoldConv(3, 5, 1, std=1).to(DEVICE)
    norm = BatchNorm(5, **{option: False}).to(DEVICE).eval()
    expected, actual = (
        layer.with_norm_relu(*layer_inputs(layer, make_grid(backend)), norm)
        for backend in (Backend(), TritonBackend())
    )
    torch.testing.assert_close(actual, expected)


def test_tf32_rounds_and_no_more():
    layer = StridedConv(7, 19, 2, std=0.2).to(DEVICE)
    expected = output_and_gradients(layer, make_grid(Backend()))
    with torch.backends.cudnn.flags(allow_tf32=True):
        actual = output_and_gradients(layer, make_grid(TritonBackend()))
    for ours, plain in zip(actual, expected, strict=True):
        assert (ours - plain).norm() < 2**-9 * plain.norm()


@pytest.mark.parametrize(
    "dtype",  # the interpreter has no arithmetic for bf16
    [torch.float16, pytest.param(torch.bfloat16, marks=pytest.mark.gpu)],
)
def test_the_sorted_kernel_keeps_activations_in_half_precision(dtype, monkeypatch):
    monkeypatch.setattr(sorted_backend, "MIN_PROGRAMS", 4)
    layer = SubmanifoldConv(7, 19, 3, std=0.2).to(DEVICE)
    expected = output_and_gradients(layer, make_grid(Backend()))
    with torch.autocast(DEVICE, dtype):
        actual = output_and_gradients(layer, make_grid(SortedBackend()))
    assert [tensor.dtype for tensor in actual] == [dtype, torch.float32, torch.float32]
    for ours, plain in zip(actual, expected, strict=True):
        assert (ours - plain).norm() < 2 * torch.finfo(dtype).eps * plain.norm()


@pytest.mark.parametrize(
    ("missing_rows", "size", "norm_width", "message"),
    [(1, 3, 4, "a row for each"), (0, 2, 4, "kernel size odd"), (0, 3, 2, "the same width")],
)
@torch.no_grad()
def test_shapes_that_do_not_fit_are_refused(missing_rows, size, norm_width, message):
    grid = make_grid(SortedBackend())
    x = torch.randn(len(grid) - missing_rows, 4)
    with pytest.raises(PvcapError, match=message):
        SubmanifoldConv(4, 4, size).with_norm_relu(x, grid, BatchNorm(norm_width).eval())
