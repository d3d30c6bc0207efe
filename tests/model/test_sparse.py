"""Every back end against dense convolution, in values and gradients."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn.functional import conv3d, conv_transpose3d

from pvcap import PvcapError
from pvcap.model.ops.sparse import Conv, Down, Grid, GroupedNorm, Norm, Up, choose_backend
from pvcap.model.ops.sparse.spconv_backend import SpconvBackend

SIDE = 12
BACKENDS = [
    ("torch", "cpu"),
    ("numba", "cpu"),
    pytest.param(("torch", "cuda"), marks=pytest.mark.gpu),
    pytest.param(("triton", "cuda"), marks=pytest.mark.gpu),
    pytest.param(("spconv", "cuda"), marks=pytest.mark.gpu),
]
LAYERS = [(Conv, 1), (Conv, 3), (Conv, 5), (Conv, 9), (Down, 2), (Up, 2), (Down, 3), (Up, 3)]


def backend_for(name, device):
    try:
        return choose_backend(name, torch.device(device))
    except PvcapError as error:
        pytest.skip(str(error))


def dense_twin(layer, x, weight, fine, coarse):
    source, target = {Conv: (fine, fine), Down: (fine, coarse), Up: (coarse, fine)}[type(layer)]
    size = layer.size
    side = SIDE // size if source is coarse else SIDE
    volume = x.new_zeros(2, side, side, side, x.shape[1])
    volume = volume.index_put((source.scene.cpu(), *source.cells.cpu().T), x).movedim(4, 1)
    kernel = weight.unflatten(0, (size,) * 3)
    if isinstance(layer, Up):
        out = conv_transpose3d(volume, kernel.permute(3, 4, 0, 1, 2), stride=size)
    else:
        geometry = {"padding": size // 2} if isinstance(layer, Conv) else {"stride": size}
        out = conv3d(volume, kernel.permute(4, 3, 0, 1, 2), **geometry)
    return out.movedim(1, 4)[target.scene.cpu(), *target.cells.cpu().T]


def compare(backend, device, kind, size, channels, points=1500, gradients=True, slack=2e-4):
    torch.manual_seed(size)
    scene, cells = torch.randint(2, (points,)), torch.randint(SIDE, (points, 3))
    fine, _ = Grid.of(scene.to(device), cells.to(device), backend)
    layer = kind(*channels, size, std=0.2).to(device)
    where = fine if kind is Conv else fine.pooling(size)
    coarse = None if kind is Conv else where.coarse
    x = torch.randn(len(coarse if kind is Up else fine), channels[0]).to(device).requires_grad_()
    twins = [tensor.detach().cpu().double().requires_grad_() for tensor in (x, layer.weight)]

    with torch.set_grad_enabled(gradients):
        got, wanted = [layer(x, where)], [dense_twin(layer, *twins, fine, coarse)]
    if gradients:
        direction = torch.randn_like(wanted[0])
        got += torch.autograd.grad(got[0], (x, layer.weight), direction.float().to(device))
        wanted += torch.autograd.grad(wanted[0], twins, direction)
    for ours, dense in zip(got, wanted, strict=True):
        torch.testing.assert_close(ours.cpu().double(), dense, rtol=1e-4, atol=slack)


@pytest.mark.parametrize("backend", BACKENDS, ids="-".join)
@pytest.mark.parametrize(("kind", "size"), LAYERS)
def test_values_and_gradients(backend, kind, size):
    compare(backend_for(*backend), backend[1], kind, size, (7, 19) if size < 9 else (3, 5))


def grouped_grid(backend, device):
    """Three groups of two scenes, and the same as three grids."""
    torch.manual_seed(0)
    scene, cells = torch.randint(6, (900,)).to(device), torch.randint(7, (900, 3)).to(device)
    apart = [Grid.of(scene[scene // 2 == g], cells[scene // 2 == g], backend)[0] for g in range(3)]
    return Grid.of(scene, cells, backend, groups=3, scenes=2)[0], apart


@pytest.mark.parametrize("backend", BACKENDS, ids="-".join)
@pytest.mark.parametrize(("kind", "size"), [(Conv, 1), (Conv, 3), (Down, 3), (Up, 3)])
def test_each_group_has_its_own_weights(backend, kind, size):
    grid, apart = grouped_grid(backend_for(*backend), backend[1])
    layer, plain = kind(7, 19, size, groups=3).to(backend[1]), kind(7, 19, size)
    sizes = [len(own.pooling(size).coarse if kind is Up else own) for own in apart]
    x, wanted = torch.randn(sum(sizes), 7).to(backend[1]), []
    for group, (own, rows) in enumerate(zip(apart, x.split(sizes), strict=True)):
        plain.weight.data = layer.weight.data[group::3]
        wanted.append(plain(rows, own if kind is Conv else own.pooling(size)))
    got = layer(x, grid if kind is Conv else grid.pooling(size))
    torch.testing.assert_close(got, torch.cat(wanted))


def test_a_grouped_norm_is_one_batch_norm_per_group():
    grid, apart = grouped_grid(backend_for("torch", "cpu"), "cpu")
    norm, plain = GroupedNorm(5, 3), torch.nn.ModuleList(torch.nn.BatchNorm1d(5) for _ in apart)
    x = (3 * torch.randn(len(grid), 5) + grid.group[:, None]).requires_grad_()
    for training in (True, False):
        got, parts = norm.train(training)(x, grid), x.split([len(own) for own in apart])
        wanted = torch.cat([n(p) for n, p in zip(plain.train(training), parts, strict=True)])
        torch.testing.assert_close(got, wanted)
        torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), x) for y in (got, wanted)))


@pytest.mark.parametrize("channels", [(1, 1), (6, 32), (48, 16), (33, 50)])
@pytest.mark.parametrize("points", [1, 5, 4000])
def test_numba_tiles_fit_any_shape(channels, points):
    compare(backend_for("numba", "cpu"), "cpu", Conv, 3, channels, points)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the compiled kernels are tested instead")
@pytest.mark.parametrize(("kind", "size"), [(Conv, 3), (Down, 2), (Up, 3)])
def test_triton_kernels_in_the_interpreter(kind, size):
    pytest.importorskip("triton")
    from pvcap.model.ops.sparse.triton_backend import TritonBackend

    compare(TritonBackend(), "cpu", kind, size, (37, 19), points=400)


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
    with torch.autocast(device, dtype):
        compare(backend, device, Conv, 3, (37, 19), points=400, slack=20 * torch.finfo(dtype).eps)
        with pytest.raises(AssertionError):  # so it did round
            compare(backend, device, Conv, 3, (37, 19), points=50)


@pytest.mark.parametrize(("kind", "size"), [(Conv, 3), (Down, 2), (Up, 2)])
@pytest.mark.parametrize("residual", [False, True])
def test_the_fused_norm_residual_and_relu(kind, size, residual):
    torch.manual_seed(0)
    cells, backend = torch.randint(SIDE, (900, 3)), backend_for("numba", "cpu")
    grid, _ = Grid.of(torch.zeros(900).long(), cells, backend)
    layer, norm, where = kind(7, 19, size, std=0.3), Norm(19).eval(), grid.pooling(2)
    for values in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
        values.uniform_(0.2, 2)
    x, where = (
        torch.randn(len(where.coarse if kind is Up else grid), 7),
        grid if kind is Conv else where,
    )
    plain = norm(layer(x, where))
    extra = [torch.randn_like(plain)] * residual
    with torch.no_grad():
        torch.testing.assert_close(
            layer.activated(x, where, norm, *extra), (plain + sum(extra)).relu()
        )


@given(
    arrays(
        np.int64,
        st.tuples(st.integers(0, 60), st.just(4)),
        elements=st.sampled_from([0, 1, 2, 300, 32000]),
    )
)
def test_numba_sorts_cells_as_torch_does(table):
    table, backends = torch.from_numpy(table), (backend_for(n, "cpu") for n in ("numba", "torch"))
    (ours, rows), (plain, wanted) = (Grid.of(table[:, 0], table[:, 1:], b) for b in backends)
    assert ours.keys.equal(plain.keys) and rows.equal(wanted)
    values = torch.randn(len(rows), 5)
    torch.testing.assert_close(*(g.backend.mean_by(values, rows, len(g)) for g in (ours, plain)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("kind", "size"), LAYERS)
def test_spconv_forward_on_one_cpu_thread(one_thread, kind, size):
    backend = SpconvBackend(pytest.importorskip("spconv.pytorch"))
    compare(backend, "cpu", kind, size, (7, 19), gradients=False)


def test_numba_gives_the_same_bits_on_any_number_of_threads(one_thread):
    def run():
        torch.manual_seed(0)
        cells = torch.randint(20, (4000, 3))
        grid, _ = Grid.of(torch.zeros(4000).long(), cells, backend_for("numba", "cpu"))
        layer, x = Conv(20, 24, 3), torch.randn(len(grid), 20, requires_grad=True)
        out = layer(x, grid)
        return out, *torch.autograd.grad(out, (x, layer.weight), torch.randn_like(out))

    one = run()
    assert torch.get_num_threads() == 1
    torch.set_num_threads(2)
    assert all(map(torch.equal, one, run()))


def test_spconv_is_refused_on_a_cpu():
    with pytest.raises(PvcapError, match="wrong values"):
        choose_backend("spconv", torch.device("cpu"))
