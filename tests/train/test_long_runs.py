"""Resuming, saving, mixed precision and the cap on voxels."""

import json
import signal
import subprocess
import sys
import time

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pvcap import PvcapError
from pvcap.model import load_checkpoint
from pvcap.synth import subject_of
from pvcap.train import trainer
from pvcap.train.evaluate import evaluate
from pvcap.train.presets import preset
from pvcap.train.run import train
from pvcap.train.run_folder import RunFolder
from pvcap.train.samples import TrainingSamples

CHANGES = {"model": {"voxel": 0.15, "caption": {"dropout": 0.1, "max_tokens": 8}}}
CHANGES |= {"teacher": {"min_confidence": 0}, "save_minutes": 0, "validate_epochs": 0.5}
QUICK = preset("tiny").updated(CHANGES)


@pytest.fixture(scope="module")
def whole(db, tmp_path_factory):
    return train(db, QUICK, tmp_path_factory.mktemp("whole"), max_steps=3, device="cpu")


def assert_same_run(a, b):
    for name in ("model", "mle", "pseudocap", "best"):
        assert a.weights(name).read_bytes() == b.weights(name).read_bytes(), name
    for name in ("mle", "pseudocap", "scst", "metrics"):
        assert a.record(name).read_text() == b.record(name).read_text(), name
    assert {path.name for path in a.path.iterdir()} == {path.name for path in b.path.iterdir()}


def test_a_run_that_dies_before_each_write_in_turn_ends_as_one_left_alone(
    whole, db, tmp_path, monkeypatch
):
    write, written, deaths = RunFolder._write, [], 0

    def dying(self, name, data):
        if len(written) == 2:
            raise KeyboardInterrupt
        written.append(write(self, name, data))

    monkeypatch.setattr(RunFolder, "_write", dying)
    while deaths < 40:
        written.clear()
        try:
            done = train(db, QUICK, tmp_path, max_steps=3, device="cpu", resume=True)
            break
        except KeyboardInterrupt:
            deaths += 1
    assert deaths > 6
    assert_same_run(done.folder, whole.folder)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_process_is_resumed_by_one_flag(whole, db, tmp_path, how):
    command = [sys.executable, "-m", "pvcap_cli", "train", "--device", "cpu"]
    settings = QUICK.model_dump(include=set(CHANGES) - {"model", "teacher"})
    settings |= {"model.voxel": 0.15, "teacher.min_confidence": 0}
    settings |= {"model.caption.dropout": 0.1, "model.caption.max_tokens": 8}
    first = [*command, "--preset", "tiny", "--db", db.path, "--max-steps", "3"]
    first += [f"--set={key}={value}" for key, value in settings.items()]
    folder = RunFolder(tmp_path / "pvcap-work" / "runs" / "tiny")
    with subprocess.Popen(first, cwd=tmp_path) as process:
        while process.poll() is None and not (folder.path / "resume.pt").exists():
            time.sleep(0.002)
        process.send_signal(how)
    assert process.returncode != 0 and not folder.record("scst").exists()
    with pytest.raises(PvcapError, match="Pass --resume"):
        train(db, QUICK, folder.path, max_steps=3)
    with pytest.raises(PvcapError, match="started with other seed"):
        train(db, QUICK.updated({"seed": 1}), folder.path, max_steps=3, resume=True)
    subprocess.run([*command, "--resume"], cwd=tmp_path, check=True)
    assert_same_run(folder, whole.folder)


def test_the_best_and_last_checkpoints_are_what_they_say(whole, db):
    best = json.loads(whole.folder.record("best").read_text())
    again = evaluate(load_checkpoint(whole.folder.weights("best"), "cpu").model, db).as_json()
    assert again.items() <= best.items()
    assert best["cider@0.5"] >= whole.evaluation.scores["cider@0.5"]
    assert whole.folder.weights("last").read_bytes() == whole.folder.model.read_bytes()


def test_tensorboard_has_each_step_and_validation(whole):
    events = EventAccumulator(str(whole.folder.tensorboard / "pseudocap")).Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [1, 2, 3]
    assert [event.step for event in events.Scalars("val/cider@0.5")] == [2, 3]
    assert "train/teacher_kept" in events.Tags()["scalars"]


def test_validation_is_tried_before_the_first_step(db, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "predict_scan", lambda *_, **__: 1 / 0)
    monkeypatch.delattr(trainer, "Stage")
    with pytest.raises(ZeroDivisionError):
        train(db, QUICK, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def first_loss(db, folder, name, device="cpu", **changes):
    config = preset(name).updated(CHANGES).updated(changes)
    done = train(db, config, folder, max_steps=1, device=device)
    assert all(weight.dtype == torch.float32 for weight in done.model.parameters())
    return json.loads(done.folder.record("mle").read_text())["losses"][0]["loss"]


@pytest.mark.parametrize("name", ["tiny", "tiny-ptv2", "tiny-swin3d"])
@pytest.mark.parametrize(
    ("precision", "device"),
    [
        ("bf16", "cpu"),
        pytest.param("bf16", "cuda", marks=pytest.mark.gpu),
        pytest.param("fp16", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_every_stage_runs_in_mixed_precision_and_in_parts(db, tmp_path, name, precision, device):
    got = first_loss(db, tmp_path / "a", name, device, precision=precision, accumulate=2)
    assert got == pytest.approx(first_loss(db, tmp_path / "b", name), rel=0.1)


def test_a_large_scan_is_cut_and_its_sentences_follow_its_objects(db):
    config = QUICK.updated({"max_voxels": 800, "hide_colour": 0})
    for sample in map(TrainingSamples(db, config, ("scanrefer",), "mle", 4).__getitem__, range(4)):
        cloud, objects = sample.scene, db.objects(db.row(sample.sources[0][0]))
        assert len(cloud.cells.unique(dim=0)) == 800 and len(cloud.boxes) < len(objects)
        assert cloud.object_of_point.unique().tolist() == list(range(-1, len(cloud.boxes)))
        for source, tokens in zip(sample.sources, sample.captions, strict=True):
            assert subject_of(" ".join(tokens))[0] == objects.names[objects.source.index(source)]
