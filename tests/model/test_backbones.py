"""One contract for every backbone, and the transformers' kernels against plain twins."""

import pytest
import torch

from pvcap.model import ModelConfig
from pvcap.model.backbones import InputSpec
from pvcap.model.backbones.swin3d import Swin3DConfig
from pvcap.model.inputs import prepare_scene, voxelise
from pvcap.model.ops.attention import windows
from pvcap.model.ops.attention.windows import Windows, table_sizes, window_attention
from pvcap.model.ops.points import nearest_in_scene
from pvcap.model.ops.sparse import VoxelGrid, choose_backend
from pvcap.scene import Scene
from pvcap.train.presets import preset

ELSEWHERE = [("torch", "cpu"), pytest.param("auto", "cuda", marks=pytest.mark.gpu)]


def make_backbone(config):
    return config.backbone.implementation(config.backbone, InputSpec(config.channels, config.voxel))


@pytest.fixture(params=["tiny", "tiny-ptv2", "tiny-swin3d"])
def config(request):
    return preset(request.param).model.updated({"voxel": 0.15})


@pytest.fixture
def net(config):
    torch.manual_seed(0)
    return make_backbone(config).eval()


@pytest.fixture
def encode(net, config):
    def run(*scenes, backend="numba", device="cpu"):
        clouds = [prepare_scene(scene, config).to(device) for scene in scenes]
        grid, x, _ = voxelise(clouds, choose_backend(backend, torch.device(device)))
        return net.to(device)(x, grid).cpu(), grid.pooling(2).coarse

    return run


def test_a_scene_gives_the_same_twice_and_in_any_batch(net, encode, db):
    (alone, half), (batched, both) = encode(db[0]), encode(db[1], db[0])
    assert alone.shape == (len(half), net.width) and alone.std(0).mean() > 1e-3
    assert torch.equal(alone, encode(db[0])[0])
    torch.testing.assert_close(batched[both.scene == 1], alone, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("backend", "device"), ELSEWHERE)
def test_back_ends_agree_and_every_weight_learns(net, encode, db, backend, device):
    def run(**where):
        net.train().zero_grad()
        out, _ = encode(db[0], **where)
        (out * torch.randn(out.shape, generator=torch.manual_seed(1))).sum().backward()
        assert all(weight.grad.any() for weight in net.parameters() if weight.ndim > 1)
        return out, torch.cat([weight.grad.cpu().flatten() for weight in net.parameters()])

    for got, wanted in zip(run(), run(backend=backend, device=device), strict=True):
        assert (got - wanted).norm() < 0.03 * wanted.norm()


@pytest.mark.parametrize("points", [1, 3])
def test_a_few_points_train(net, encode, points):
    net.train()
    out, _ = encode(Scene.unlabelled("few", torch.rand(points, 3).numpy(), None, None))
    out.sum().backward()
    assert out.isfinite().all() and all(w.grad.isfinite().all() for w in net.parameters())


def test_autocast_matches_float32_within_rounding(encode, db):
    with torch.autocast("cpu", torch.bfloat16):
        got, _ = encode(db[0])
    wanted, _ = encode(db[0])
    assert (got - wanted).norm() < 0.03 * wanted.norm()


@pytest.mark.parametrize(
    ("name", "millions"), [("pvcap-ptv2", 11.3), ("pvcap-swin3d", 28.1), ("pvcap-swin3d-l", 70.9)]
)
def test_the_sizes_in_the_manual(name, millions):
    with torch.device("meta"):
        net = make_backbone(preset(name).model)
    assert round(sum(weight.numel() for weight in net.parameters()) / 1e6, 1) == millions


def test_a_change_of_kind_starts_from_that_kinds_defaults():
    changed = preset("tiny").model.updated({"backbone": {"kind": "swin3d"}})
    assert changed.backbone == Swin3DConfig()
    assert ModelConfig.model_validate_json(changed.model_dump_json()) == changed


def test_the_tree_finds_the_same_neighbours_as_a_full_search():
    xyz, queries = torch.rand(2, 500, 3, generator=torch.manual_seed(0))
    scene = torch.arange(500) // 490  # the second has fewer points than are asked for
    by_tree, by_all = (nearest_in_scene(xyz, scene, queries, scene.flip(0), 16, t) for t in (1, 0))
    assert torch.equal(by_tree, by_all) and (scene[by_all] == scene.flip(0)[:, None]).all()


def dense_attention(qkv, tables, grid, xyz, looks, size, shift, heads):
    """The paper's equations, over all pairs, with a mask for the windows."""
    q, k, v = qkv.unflatten(1, (3, heads, -1)).unbind(1)
    q, signal = q * q.shape[2] ** -0.5, torch.cat([4 * xyz, 8 * looks], 1)
    parts = zip(signal.T, tables.split(table_sizes(size, looks.shape[1])), strict=True)
    summed = sum(
        table[((s[:, None] - s).floor().long() + len(table) // 2).clamp(0, len(table) - 1)]
        for s, table in parts
    )
    a, b, c = summed.unflatten(2, (3, heads, -1)).unbind(2)
    logits = (q[:, None] * (k + a) + k * b).sum(3)
    window = torch.column_stack([grid.scene, (grid.cells + shift) // size])
    weights = logits.masked_fill((window[:, None] != window).any(2)[..., None], -torch.inf)
    return (weights.softmax(1)[..., None] * (v + c)).sum(1).flatten(1)


@pytest.mark.parametrize(("backend", "device"), [("numba", "cpu"), *ELSEWHERE])
@pytest.mark.parametrize(("shift", "looks"), [(0, 6), (2, 3), (2, 0)])
def test_window_attention_matches_the_dense_equations(backend, device, shift, looks, monkeypatch):
    monkeypatch.setattr(windows, "VALUES_AT_ONCE", 10_000)
    torch.manual_seed(0)
    scene, cells = torch.randint(2, (200,)).to(device), torch.randint(9, (200, 3)).to(device)
    grid, _ = VoxelGrid.from_cells(scene, cells, choose_backend(backend, torch.device(device)))
    xyz = grid.cells + torch.rand(len(grid), 3).to(device)
    looks = 2 * torch.rand(len(grid), looks).to(device) - 1
    rows = sum(table_sizes(5, looks.shape[1]))
    inputs = [torch.randn(n, 36).to(device).mul(0.5).requires_grad_() for n in (len(grid), rows)]

    got = window_attention(*inputs, Windows.from_grid(grid, xyz, looks, 5, shift), 3)
    wanted = dense_attention(*inputs, grid, xyz, looks, 5, shift, 3)
    direction = torch.randn_like(got)
    got, wanted = ([out, *torch.autograd.grad(out, inputs, direction)] for out in (got, wanted))
    torch.testing.assert_close(got, wanted, atol=2e-4, rtol=1e-3)
