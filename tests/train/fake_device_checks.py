"""The checks of `test_fake_device.py`, which run in a process that has the stand-in GPU."""

import json
import math
import multiprocessing
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch

import pvcap
from benchmarks import device_counts, fake_device
from benchmarks.fake_device import counting
from pvcap.augment import Mixer
from pvcap.db import open_store
from pvcap.model import load_checkpoint
from pvcap.model.inputs import crop_scene, prepare_scene
from pvcap.model.nearest_voxels import nearest_voxels
from pvcap.model.padding import pad_survivors
from pvcap.train.callbacks import Callback
from pvcap.train.evaluate import evaluate
from pvcap.train.finetune.settings import finetune_config
from pvcap.train.presets import preset
from pvcap.train.pseudocap.label import label_frames
from pvcap.train.run import train
from pvcap.train.start import build_model

STAGES = ("mle", "pseudocap", "scst")
SENTENCE = "the chair next to the table"
SMALL = {
    "model": {"voxel": 0.2, "caption": {"max_tokens": 4, "width": 16}, "score_checked": False},
    "batch_size": 2,
    "sentences": 2,
    "workers": 0,
    "save_minutes": 0,
    "mle": {"epochs": 9, "captions_from": 0, "grounding_from": 0, "learning_rate": 1e-4},
    "pseudocap": {"epochs": 9, "probability": 1, "learning_rate": 1e-4},
    "scst": {"epochs": 9, "beams": 2},
    "teacher": {"min_confidence": 0, "check": False, "mend": False},
}
SHALLOW_UNET = {"stem": 8, "stem_kernel": 3, "widths": (8,) * 7, "blocks": (1,) * 7}
FEW_POINTS = {
    "points": 512,
    "width": 16,
    "levels": [
        {"centres": centres, "radius": radius, "neighbours": 8, "widths": (16,)}
        for centres, radius in [(256, 0.4), (128, 0.6), (32, 1), (8, 2)]
    ],
}
CAGROUP = {"width": 8, "group_kernel": 5, "wide_kernel": 3, "proposals": 16, "nms_iou": 0}
FEW_BOXES = {"nms_iou": 0}
# For each preset, what makes it smaller yet.
NETWORKS = {
    "tiny": {"model": {"backbone": SHALLOW_UNET, "head": FEW_BOXES}, "backend": "triton-sorted"},
    "tiny-ptv2": {"model": {"voxel": 0.3, "head": FEW_BOXES}},
    "tiny-swin3d": {"model": {"voxel": 0.3, "backbone": {"blocks": (1,) * 4}, "head": FEW_BOXES}},
    "3djcg": {"model": {"backbone": FEW_POINTS, "head": {"proposals": 64}}, "epoch": "scans"},
    "large": {
        "model": {
            "backbone": SHALLOW_UNET,
            "head": CAGROUP,
            "caption": {"layers": 1},
            "grounding": {"enabled": True},
        },
        "workers": 1,
    },
    "indoor": {"model": {"backbone": SHALLOW_UNET, "head": {"views": 2}}},
}


def install():
    multiprocessing.set_start_method("fork", force=True)  # for the loader's workers, as on Linux
    torch.set_num_threads(1)
    fake_device.install()


class Interrupted(Exception):
    pass


class StopAt(Callback):
    def __init__(self, stage, step):
        self.place = stage, step

    def on_step(self, stage, step, metrics):
        self.metrics = metrics
        if (stage, step) == self.place:
            raise Interrupted


def small_config(name, precision="float32"):
    return preset(name).updated(SMALL).updated(NETWORKS[name]).updated({"precision": precision})


def eager_model(db, config):
    """An untrained network that finds boxes of one class, so that every head has work."""
    model = build_model(db, config)
    category = np.bincount(db.objects(0).classes).argmax()
    with torch.no_grad():
        model.head.out.bias[category] = 1
        if config.model.head.kind == "votenet":
            model.head.out.bias[-6:] = -0.6  # boxes of about a metre, which overlap some objects
        if config.model.head.kind == "cagroup":
            model.head.semantic.bias[category] = 0
    return model


def first_step(db, config, folder, device):
    stop = StopAt("mle", 1)
    with suppress(Interrupted):
        model = eager_model(db, config)
        train(db, config, folder, model=model, callbacks=[stop], max_steps=2, device=device)
    return stop.metrics


def losses_of(run, stage):
    return json.loads(run.folder.record(stage).read_text())["losses"]


def assert_no_slow_path(counts):
    assert not counts.lines_of("product without TF32")
    assert torch.backends.cuda.matmul.fp32_precision == "none", "a setting of torch's was left on"


def check_training(db_path, folder, name, precision):
    db = open_store(db_path)
    config = small_config(name, precision)
    options = {"stages": STAGES, "max_steps": 2, "device": "fake", "resume": True}
    with counting() as counts:
        with pytest.raises(Interrupted):
            stop = StopAt("pseudocap", 2)
            model = eager_model(db, config)
            train(db, config, folder / "run", model=model, callbacks=[stop], **options)
        run = train(db, config, folder / "run", **options)
        model = pvcap.load(run.folder.model, device="fake")
        with torch.autocast("fake", torch.bfloat16, enabled=precision == "bf16"):
            assert model.caption(db[0], min_score=0, checked=False).captions
            if model.grounder is not None:
                assert len(model.ground(db[0], SENTENCE, min_score=0, checked=False).boxes)
            assert model.encode(db[0]).features.isfinite().all()
    assert_no_slow_path(counts)
    assert run.model.device.type == "fake"

    mle, pseudocap, scst = (losses_of(run, stage) for stage in STAGES)
    assert len(mle) == len(pseudocap) == len(scst) == 2
    assert ("place" in mle[0]) == config.model.grounding.enabled
    assert any("caption" in step for step in mle)
    assert any(step["teacher_kept"] for step in pseudocap)
    assert any("reward" in step for step in scst)
    # The step that was interrupted, and then taken again.
    del stop.metrics["learning_rate"]
    assert pseudocap[1] == pytest.approx(stop.metrics, rel=1e-3, abs=1e-3)

    plain = {"precision": "float32", "backend": "torch", "workers": 0}
    on_cpu = first_step(db, config.updated(plain), folder / "cpu", "cpu")
    # Dropout draws otherwise off a CPU, so the language heads' losses agree only roughly.
    for term, value in mle[0].items():
        is_rough = precision != "float32" or term in ("loss", "caption", "place", "subject")
        assert value == pytest.approx(on_cpu[term], rel=0.2 if is_rough else 2e-3, abs=1e-3), term


def check_training_from_the_included_model(db_path, folder, name, precision):
    db = open_store(db_path)
    init = load_checkpoint("indoor", "cpu")
    config = finetune_config(db, init) if name == "finetune" else preset(name)
    changes = {"precision": precision, "workers": 0, "max_voxels": 2000, "sentences": 2}
    config = config.updated(changes | {"model": {"head": {"views": 1}, "score_checked": False}})
    if name == "finetune":
        config = config.updated({"finetune": {"scored_rooms": 0}})
    run = train(db, config, folder, init=init, max_steps=1, device="fake")
    [step] = losses_of(run, "mle")
    assert {"caption", "place"} <= step.keys() and math.isfinite(step["loss"])
    old_weight = init.model.backbone.stem.weight
    has_learned = not torch.equal(run.model.backbone.stem.weight.cpu(), old_weight)
    assert has_learned == (name == "finetune")


def check_answers(db_path, folder):
    db = open_store(db_path)
    scene = db[0]
    on_cpu, on_device = (pvcap.load("indoor", device=device) for device in ("cpu", "fake"))
    with counting() as counts:
        found = on_device.caption(scene)
        answer = on_device.ground(scene, SENTENCE)
        given = evaluate(on_device, db, "train", protocol="referit3d", task="ground")
        frames = Mixer(db).write(folder / "frames.zarr", 1, workers=1)
        outcomes = label_frames("indoor", frames, device="fake")
    assert_no_slow_path(counts)
    wanted = on_cpu.caption(scene)
    assert found.captions and found.captions == wanted.captions
    assert found.boxes == pytest.approx(wanted.boxes, abs=1e-3)
    assert (found.instance == wanted.instance).mean() > 0.999
    assert answer.boxes == pytest.approx(on_cpu.ground(scene, SENTENCE).boxes, abs=1e-3)
    assert given.scores == evaluate(on_cpu, db, "train", protocol="referit3d", task="ground").scores
    assert outcomes.num_captioned


def check_step_counts(db_path, folder, name, stage, max_waits):
    db = open_store(db_path)
    waits = set()
    for batch_size in (2, 5):
        counts = device_counts.step_counts(db, folder / str(batch_size), name, stage, batch_size)
        waits.add(counts.waits)
        assert "model/records.py" not in str(counts.lines_of("upload without pinning"))
    assert len(waits) == 1 and max(waits) <= max_waits, waits


@torch.no_grad()
def check_batched_searches(db_path):
    """On scenes of unlike sizes, one of which has fewer voxels than a caption's context."""
    db = open_store(db_path)
    config = small_config("large").updated({"model": {"head": {"nms_iou": 0.3}}})
    model = eager_model(db, config).eval()
    model.backend = "torch"
    whole = prepare_scene(db[0], model.config)
    scenes = [crop_scene(whole, size, spot=0.3)[0] for size in (600, 30, 200)]
    on_cpu = model(scenes)
    wanted, wanted_rows = pad_survivors(model.head, on_cpu, 2, 50)
    model.to("fake").backend = "auto"
    output = model([scene.to(model.device) for scene in scenes])
    # Untrained scores are so close that rounding would change their order.
    same_proposals = {
        name: value.to("fake")
        for name, value in vars(on_cpu.proposals).items()
        if torch.is_tensor(value)
    }
    output = replace(output, proposals=replace(output.proposals, **same_proposals))
    padded, rows = pad_survivors(model.head, output, 2, 50)
    assert 3 < wanted.is_foreground.sum() < wanted.is_foreground.numel()
    torch.testing.assert_close((*padded, rows), (*wanted, wanted_rows), check_device=False)

    queries = torch.randn(9, 3)
    scene = torch.arange(9) % 3
    nearest = nearest_voxels(output.backbone_output, queries.to("fake"), scene.to("fake"), 64)
    assert torch.equal(nearest.cpu(), nearest_voxels(on_cpu.backbone_output, queries, scene, 64))


def check_strictness():
    values = torch.ones(3, device="fake")
    with pytest.raises(RuntimeError, match="same device"):
        values + torch.ones(3)
    with pytest.raises(TypeError, match="numpy"):
        values.numpy()
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(3, device="fake", generator=torch.Generator())
    with torch.autocast("fake", torch.bfloat16):
        assert (values[None] @ values[:, None]).dtype == torch.bfloat16
    with counting() as counts:
        values[values > 0].sum().item()
    assert (counts.waits, counts.launches) == (2, 3)
    with counting() as counts:
        values[None] @ torch.ones(3, 1).to("fake", non_blocking=True)
    assert counts.lines_of("product without TF32") and counts.lines_of("upload without pinning")
