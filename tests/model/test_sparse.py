"""Every back end against dense convolution, in values and gradients."""

import doctest
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn.functional import conv3d, conv_transpose3d

from pvcap import PvcapError
from pvcap.model.ops import sparse
from pvcap.model.ops.sparse import (
    BatchNorm,
    StridedConv,
    SubmanifoldConv,
    TransposedConv,
    VoxelGrid,
    choose_backend,
    conv_kernels,
)
from pvcap.model.ops.sparse.spconv_backend import SpconvBackend
from pvcap.runtime.cpu import HAS_BF16_DOT
from tests.model.grouped_grids import grouped_and_separate_grids

SIDE = 12
BACKENDS = [
    pytest.param("torch", "cpu"),
    pytest.param("numba", "cpu"),
    pytest.param("torch", "cuda", marks=pytest.mark.gpu),
    pytest.param("triton", "cuda", marks=pytest.mark.gpu),
    pytest.param("triton-sorted", "cuda", marks=pytest.mark.gpu),
    pytest.param("spconv", "cuda", marks=pytest.mark.gpu),
]
LAYERS = [
    *((SubmanifoldConv, kernel_size) for kernel_size in (1, 3, 5, 9)),
    *((StridedConv, kernel_size) for kernel_size in (2, 3)),
    *((TransposedConv, kernel_size) for kernel_size in (2, 3)),
]


def backend_or_skip(name, device="cpu"):
    try:
        return choose_backend(name, torch.device(device))
    except PvcapError as error:
        pytest.skip(str(error))


def random_grid(backend, num_points, side=SIDE):
    """One scene, on a CPU."""
    cells = torch.randint(side, (num_points, 3))
    return VoxelGrid.from_cells(torch.zeros(num_points).long(), cells, backend)[0]


def grid_or_pooling(layer, grid):
    """The layer's second argument, where `grid` is the finer of its grids."""
    return grid if isinstance(layer, SubmanifoldConv) else grid.pooling(layer.kernel_size)


def input_grid(layer, grid):
    return grid.pooling(layer.kernel_size).coarse if isinstance(layer, TransposedConv) else grid


def output_grid(layer, grid):
    return grid.pooling(layer.kernel_size).coarse if isinstance(layer, StridedConv) else grid


def dense_index(grid):
    return grid.scene.cpu(), *grid.cells.cpu().T


def dense_twin(layer, x, weight, grid):
    size = layer.kernel_size
    side = SIDE // size if isinstance(layer, TransposedConv) else SIDE
    volume = x.new_zeros(2, side, side, side, x.shape[1])
    volume = volume.index_put(dense_index(input_grid(layer, grid)), x).movedim(4, 1)
    kernel = weight.unflatten(0, (size, size, size))
    if isinstance(layer, TransposedConv):
        out = conv_transpose3d(volume, kernel.permute(3, 4, 0, 1, 2), stride=size)
    elif isinstance(layer, StridedConv):
        out = conv3d(volume, kernel.permute(4, 3, 0, 1, 2), stride=size)
    else:
        out = conv3d(volume, kernel.permute(4, 3, 0, 1, 2), padding=size // 2)
    return out.movedim(1, 4)[dense_index(output_grid(layer, grid))]


def assert_matches_dense(
    backend, device, layer_class, kernel_size, channels, num_points=1500, gradients=True, atol=2e-4
):
    torch.manual_seed(kernel_size)
    scene = torch.randint(2, (num_points,))
    cells = torch.randint(SIDE, (num_points, 3))
    grid, _ = VoxelGrid.from_cells(scene.to(device), cells.to(device), backend)
    layer = layer_class(*channels, kernel_size, std=0.2).to(device)
    x = torch.randn(len(input_grid(layer, grid)), channels[0]).to(device).requires_grad_()
    dense_inputs = [tensor.detach().cpu().double().requires_grad_() for tensor in (x, layer.weight)]

    with torch.set_grad_enabled(gradients):
        actual = [layer(x, grid_or_pooling(layer, grid))]
        expected = [dense_twin(layer, *dense_inputs, grid)]
    if gradients:
        grad_out = torch.randn_like(expected[0])
        actual += torch.autograd.grad(actual[0], (x, layer.weight), grad_out.float().to(device))
        expected += torch.autograd.grad(expected[0], dense_inputs, grad_out)
    for ours, dense in zip(actual, expected, strict=True):
        torch.testing.assert_close(ours.cpu().double(), dense, rtol=1e-4, atol=atol)


@pytest.mark.parametrize(("name", "device"), BACKENDS)
@pytest.mark.parametrize(("layer_class", "kernel_size"), LAYERS)
def test_values_and_gradients(name, device, layer_class, kernel_size):
    channels = (7, 19) if kernel_size < 9 else (3, 5)
    assert_matches_dense(backend_or_skip(name, device), device, layer_class, kernel_size, channels)


@pytest.mark.parametrize(("name", "device"), BACKENDS)
@pytest.mark.parametrize("layer_class", [StridedConv, TransposedConv])
def test_a_stride_with_more_offsets_than_a_byte_counts(name, device, layer_class):
    assert_matches_dense(backend_or_skip(name, device), device, layer_class, SIDE, (3, 5))


@pytest.mark.parametrize("name", ["torch", "numba"])
@pytest.mark.parametrize(
    ("missing_rows", "num_channels", "kernel_size", "message"),
    [(1, 4, 3, "a row for each"), (0, 8, 3, "a column for each"), (0, 4, 2, "kernel size odd")],
)
@torch.no_grad()
def test_shapes_that_do_not_fit_are_refused(name, missing_rows, num_channels, kernel_size, message):
    grid = random_grid(backend_or_skip(name), 100)
    layer = SubmanifoldConv(4, 4, kernel_size)
    x = torch.randn(len(grid) - missing_rows, num_channels)
    with pytest.raises(PvcapError, match=message):
        layer(x, grid)
    with pytest.raises(PvcapError, match=message):
        layer.with_norm_relu(x, grid, BatchNorm(4).eval())


def test_a_search_of_a_few_offsets_at_a_time_finds_the_same(monkeypatch):
    monkeypatch.setattr(sparse.torch_backend, "_MAX_SEARCHES_AT_ONCE", 10_000)
    assert_matches_dense(sparse.Backend(), "cpu", SubmanifoldConv, 5, (3, 5))


def test_the_example_in_the_docstring_runs():
    results = doctest.testmod(sparse)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize(("name", "device"), BACKENDS)
@pytest.mark.parametrize(
    ("layer_class", "kernel_size"),
    [(SubmanifoldConv, 1), (SubmanifoldConv, 3), (StridedConv, 3), (TransposedConv, 3)],
)
def test_each_group_has_its_own_weights(name, device, layer_class, kernel_size):
    grouped, separate = grouped_and_separate_grids(backend_or_skip(name, device), device)
    layer = layer_class(7, 19, kernel_size, num_groups=3).to(device)
    ungrouped = layer_class(7, 19, kernel_size)
    voxel_counts = [len(input_grid(layer, grid)) for grid in separate]
    x = torch.randn(sum(voxel_counts), 7).to(device)
    expected = []
    for group, (grid, group_x) in enumerate(zip(separate, x.split(voxel_counts), strict=True)):
        ungrouped.weight.data = layer.weight.data[group::3]
        expected.append(ungrouped(group_x, grid_or_pooling(layer, grid)))
    torch.testing.assert_close(layer(x, grid_or_pooling(layer, grouped)), torch.cat(expected))


@pytest.mark.parametrize("out_channels", [64, 40])
def test_numba_reads_a_large_grouped_weight_where_it_lies(out_channels, monkeypatch):
    layer = SubmanifoldConv(5, out_channels, 7, num_groups=3)
    grid, plain_grid = (
        grouped_and_separate_grids(backend_or_skip(name))[0] for name in ("numba", "torch")
    )
    x = torch.randn(len(grid), 5)
    kernel = Mock(wraps=conv_kernels._convolve_on_threads)
    monkeypatch.setattr(conv_kernels, "_convolve_on_threads", kernel)
    torch.testing.assert_close(layer(x, grid), layer(x, plain_grid))
    is_in_place = kernel.call_args.args[1].ctypes.data == layer.weight.data_ptr()
    assert is_in_place == (out_channels == 64)  # a width of 40 is padded to whole tiles


@pytest.mark.parametrize("channels", [(1, 1), (6, 32), (48, 16), (33, 50)])
@pytest.mark.parametrize("num_points", [1, 5, 4000])
def test_numba_tiles_fit_any_shape(channels, num_points):
    assert_matches_dense(backend_or_skip("numba"), "cpu", SubmanifoldConv, 3, channels, num_points)


@pytest.mark.skipif(not HAS_BF16_DOT, reason="the CPU has no bf16 dot products")
@pytest.mark.parametrize("channels", [(1, 1), (7, 19), (48, 80)])
def test_numba_in_bf16_only_rounds_its_operands(channels):
    torch.manual_seed(0)
    grid = random_grid(backend_or_skip("numba"), 900)
    layer = SubmanifoldConv(*channels, 3)
    norm = BatchNorm(channels[1]).eval()
    x = torch.randn(len(grid), channels[0])
    grad_out = torch.randn(len(grid), channels[1])

    def results(x, grad_out):
        with torch.no_grad():
            fused = layer.with_norm_relu(x, grid, norm)
        out = layer(x.requires_grad_(), grid)
        return fused, out, *torch.autograd.grad(out, (x, layer.weight), grad_out)

    with torch.autocast("cpu", torch.bfloat16):
        actual = results(x, grad_out)
    layer.bfloat16().float()
    expected = results(x.detach().bfloat16().float(), grad_out.bfloat16().float())
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the compiled kernels are tested instead")
@pytest.mark.parametrize(
    ("layer_class", "kernel_size"), [(SubmanifoldConv, 3), (StridedConv, 2), (TransposedConv, 3)]
)
def test_triton_kernels_in_the_interpreter(layer_class, kernel_size):
    pytest.importorskip("triton")
    from pvcap.model.ops.sparse.triton_backend import TritonBackend

    assert_matches_dense(TritonBackend(), "cpu", layer_class, kernel_size, (37, 19), num_points=400)


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        ("cpu", torch.float16),  # the interpreter has no arithmetic for bf16
        pytest.param("cuda", torch.float16, marks=pytest.mark.gpu),
        pytest.param("cuda", torch.bfloat16, marks=pytest.mark.gpu),
    ],
)
def test_triton_kernels_in_half_precision(device, dtype):
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("the compiled kernels are tested instead")
    backend = pytest.importorskip("pvcap.model.ops.sparse.triton_backend").TritonBackend()
    check = partial(assert_matches_dense, backend, device, SubmanifoldConv, 3, (37, 19))
    with torch.autocast(device, dtype):
        check(num_points=400, atol=20 * torch.finfo(dtype).eps)
        with pytest.raises(AssertionError):  # so it did round
            check(num_points=50)


@pytest.mark.parametrize(
    ("layer_class", "kernel_size"), [(SubmanifoldConv, 3), (StridedConv, 2), (TransposedConv, 2)]
)
@pytest.mark.parametrize("has_residual", [False, True])
def test_the_fused_norm_residual_and_relu(layer_class, kernel_size, has_residual):
    torch.manual_seed(0)
    grid = random_grid(backend_or_skip("numba"), 900)
    layer = layer_class(7, 19, kernel_size, std=0.3)
    norm = BatchNorm(19).eval()
    for values in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
        values.uniform_(0.2, 2)
    x = torch.randn(len(input_grid(layer, grid)), 7)

    expected = norm(layer(x, grid_or_pooling(layer, grid)))
    residual = None
    if has_residual:
        residual = torch.randn_like(expected)
        expected = expected + residual
    with torch.no_grad():
        actual = layer.with_norm_relu(x, grid_or_pooling(layer, grid), norm, residual)
    torch.testing.assert_close(actual, expected.relu())


@given(
    arrays(
        np.int64,
        st.tuples(st.integers(0, 60), st.just(4)),
        elements=st.sampled_from([0, 1, 2, 300, 32000]),
    )
)
def test_numba_sorts_cells_as_torch_does(table):
    scene = torch.from_numpy(table[:, 0])
    cells = torch.from_numpy(table[:, 1:])
    grid, rows = VoxelGrid.from_cells(scene, cells, backend_or_skip("numba"))
    twin, twin_rows = VoxelGrid.from_cells(scene, cells, backend_or_skip("torch"))
    assert grid.keys.equal(twin.keys)
    assert rows.equal(twin_rows)
    values = torch.randn(len(rows), 5)
    torch.testing.assert_close(
        grid.backend.mean_by(values, rows, len(grid)), twin.backend.mean_by(values, rows, len(twin))
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("layer_class", "kernel_size"), LAYERS)
def test_spconv_forward_on_one_cpu_thread(one_thread, layer_class, kernel_size):
    backend = SpconvBackend(pytest.importorskip("spconv.pytorch"))
    assert_matches_dense(backend, "cpu", layer_class, kernel_size, (7, 19), gradients=False)


@pytest.mark.filterwarnings("ignore")
def test_spconv_follows_the_tf32_setting_of_cudnn(one_thread, monkeypatch):
    settings = pytest.importorskip("spconv.constants")
    monkeypatch.setattr(settings, "SPCONV_ALLOW_TF32", False)
    grid = random_grid(SpconvBackend(pytest.importorskip("spconv.pytorch")), 20)
    for allowed in (True, False):
        with torch.backends.cudnn.flags(allow_tf32=allowed), torch.no_grad():
            SubmanifoldConv(2, 2, 3)(torch.randn(len(grid), 2), grid)
        assert settings.SPCONV_ALLOW_TF32 is allowed


def test_numba_gives_the_same_bits_on_any_number_of_threads(one_thread):
    def output_and_gradients():
        torch.manual_seed(0)
        grid = random_grid(backend_or_skip("numba"), 4000, side=20)
        layer = SubmanifoldConv(20, 24, 3)
        x = torch.randn(len(grid), 20, requires_grad=True)
        out = layer(x, grid)
        return out, *torch.autograd.grad(out, (x, layer.weight), torch.randn_like(out))

    on_one_thread = output_and_gradients()
    assert torch.get_num_threads() == 1
    torch.set_num_threads(2)
    assert all(map(torch.equal, on_one_thread, output_and_gradients()))


def test_spconv_is_refused_on_a_cpu():
    with pytest.raises(PvcapError, match="wrong values"):
        choose_backend("spconv", torch.device("cpu"))
