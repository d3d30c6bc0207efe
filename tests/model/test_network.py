from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import pvcap
from pvcap import PvcapError
from pvcap.labels import SCANREFER18
from pvcap.model import Checkpoint, ModelConfig, save_checkpoint
from pvcap.model.backbones import InputSpec
from pvcap.model.backbones.sparse_unet import SparseUNet, SparseUNetConfig
from pvcap.model.inference.detection import detect
from pvcap.model.inputs import prepare_scene
from pvcap.model.losses import compute_losses
from pvcap.model.voxelcapnet import VoxelCapNet
from pvcap.scene import Objects, Scene
from pvcap.text import Vocabulary
from pvcap.train.presets import tiny

HEADS = {
    "flat": {},
    "cagroup": {"kind": "cagroup", "width": 16, "group_kernel": 5, "wide_kernel": 3},
}
SENTENCE = ("a", "red", "chair")


@pytest.fixture(params=HEADS)
def model(request):
    torch.manual_seed(0)
    config = tiny().model.updated({"head": HEADS[request.param], "caption": {"max_tokens": 6}})
    config = config.updated({"grounding": {"enabled": False}})
    model = VoxelCapNet(config, SCANREFER18, Vocabulary(SENTENCE))
    if request.param == "cagroup":
        model.head.threshold.fill_(0.0101)  # so that an untrained head groups some voxels
    return model.eval()


def points(xyz):
    return Scene.unlabelled("points", np.asarray(xyz, np.float32), None, None)


def losses(model, scenes):
    clouds = [prepare_scene(scene, model.config) for scene in scenes]
    return compute_losses(
        model.train(), clouds, [[SENTENCE] * len(scene.objects) for scene in scenes]
    )


@pytest.mark.parametrize(
    ("widths", "millions"),
    [
        ((24, 48, 96, 192, 192, 96, 96), 21.9),
        ((32, 64, 128, 256, 256, 128, 96), 38.0),
        (SparseUNetConfig().widths, 84.0),
    ],
)
def test_sparse_unet_has_the_papers_sizes(widths, millions):
    with torch.device("meta"):
        net = SparseUNet(SparseUNetConfig(widths=widths), InputSpec(["height"] * 6, 0.02))
    assert round(sum(p.numel() for p in net.parameters()) / 1e6, 1) == millions


def test_cagroup_has_its_published_size():
    with torch.device("meta"):
        head = VoxelCapNet(ModelConfig(), SCANREFER18, Vocabulary()).head
    assert round(sum(p.numel() for p in head.grouping.parameters()) / 1e6) == 65


def test_encode_gives_half_resolution_voxels_that_cover_the_points(model, db):
    scene, voxels = db[0], model.encode(db[0])
    assert voxels.features.shape == (len(voxels.xyz), model.backbone.width)
    distance = np.abs(voxels.xyz[voxels.voxel_of_point].numpy() - scene.xyz)
    assert 0.9 * model.config.voxel < distance.max() <= model.config.voxel + 1e-4


def test_a_crowded_scene_gives_the_same_twice_and_in_a_batch(model, db):
    xyz = np.random.default_rng(0).uniform(0, 20 * model.config.voxel, (100_000, 3))
    cloud, other = prepare_scene(points(xyz), model.config), prepare_scene(db[0], model.config)
    once, [detections] = detect(model, [cloud], 0)
    _, [again] = detect(model, [cloud], 0)
    assert np.array_equal(detections.boxes, again.boxes)
    batched = detect(model, [other, cloud], 0)[0].proposals
    torch.testing.assert_close(batched.boxes[batched.scene == 1], once.proposals.boxes)
    torch.testing.assert_close(batched.features[batched.scene == 1], once.proposals.features)


@pytest.mark.parametrize(
    ("backend", "device"),
    [
        ("torch", "cpu"),
        pytest.param("torch", "cuda", marks=pytest.mark.gpu),
        pytest.param("triton", "cuda", marks=pytest.mark.gpu),
        pytest.param("triton-sorted", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_back_ends_agree_on_the_whole_network(model, db, backend, device):
    def run():
        model.zero_grad()
        found = losses(model, [db[0], db[1]])
        del found["caption"]  # which proposal speaks is drawn at random
        sum(found.values()).backward()
        return torch.stack(
            list(found.values())
        ).cpu(), model.backbone.stem.weight.grad.cpu().clone()

    wanted, wanted_gradient = run()
    model.to(device).backend = backend
    got, gradient = run()
    torch.testing.assert_close(got, wanted, rtol=5e-3, atol=1e-4)
    assert torch.cosine_similarity(gradient.flatten(), wanted_gradient.flatten(), 0) > 0.99


def test_every_weight_gets_a_gradient(model, db):
    model.head.out.bias.data[:19] = 0.5  # so that an untrained head finds neighbours
    sum(losses(model, [db[0], db[1]]).values()).backward()
    assert [
        name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()
    ] == []


@pytest.mark.parametrize(
    "xyz", [[[0, 0, 0]], np.mgrid[0:1:0.03, 0:1:0.03, 0:0.1:0.06].reshape(3, -1).T]
)
def test_a_single_point_and_a_thin_scene_run(model, xyz):
    found = model.caption(points(xyz), min_score=0, beams=2)
    assert len(found.boxes) == len(found.captions) > 0
    assert np.isfinite(found.boxes).all()
    assert torch.stack(list(losses(model, [points(xyz)]).values())).isfinite().all()


def test_a_batch_without_objects_has_a_finite_loss(model, db):
    loss = sum(losses(model, [replace(db[0], objects=Objects())]).values())
    loss.backward()
    assert loss.isfinite()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize(
    ("xyz", "message"),
    [
        (np.empty((0, 3)), "0 points"),
        ([[0, np.nan, 0]], "NaN"),
        ([[0, 0, 0], [9000, 0, 0]], "metres"),
    ],
)
def test_unusable_scenes_get_a_named_error(model, xyz, message):
    with pytest.raises(PvcapError, match=message):
        model.caption(points(xyz))


def test_autocast_matches_float32_within_rounding(model, db):
    wanted = model.encode(db[0]).features
    with torch.autocast("cpu", torch.bfloat16):
        got = model.encode(db[0]).features
        assert len(model.caption(points([[0, 0, 0]]), min_score=0).boxes) > 0
    assert (got - wanted).norm() < 0.02 * wanted.norm()


def test_a_checkpoint_carries_everything(model, tmp_path):
    save_checkpoint(Checkpoint(model, "scanrefer", {}), tmp_path / "model.safetensors")
    loaded = pvcap.load(tmp_path / "model.safetensors", "cpu")
    scene = points(np.random.default_rng(0).random((200, 3)) / 2)
    before, after = model.caption(scene, min_score=0), loaded.caption(scene, min_score=0)
    assert loaded.label_set == SCANREFER18
    assert before.captions == after.captions
    assert np.array_equal(before.boxes, after.boxes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"not a checkpoint", "not a pvcap checkpoint"),
        (safetensors.torch.save({"w": torch.ones(1)}), "not a pvcap checkpoint"),
        (
            safetensors.torch.save({"w": torch.ones(1)}, {"pvcap": '{"format_version":99}'}),
            "Upgrade",
        ),
    ],
    ids=["text", "foreign", "newer"],
)
def test_other_files_are_refused_by_name(tmp_path, content, message):
    (tmp_path / "other.safetensors").write_bytes(content)
    with pytest.raises(PvcapError, match=f"other.safetensors.*{message}"):
        pvcap.load(tmp_path / "other.safetensors")
