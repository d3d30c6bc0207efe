"""Runs that collide, fail, are stopped or move: nothing hangs, leaks or is lost."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data._utils.pin_memory import pin_memory

from pvcap import PvcapError
from pvcap.db import build_database
from pvcap.io import make_scene
from pvcap.train.evaluate import evaluate
from pvcap.train.loading import SampleBatch, default_workers
from pvcap.train.objectives import SupervisedObjective
from pvcap.train.presets import preset
from pvcap.train.run import train
from pvcap.train.run_folder import RunFolder
from pvcap.train.samples import TrainingSamples

TINY = preset("tiny").updated({"model": {"voxel": 0.15}})
BRIEFLY = {"stages": "mle", "max_steps": 2, "device": "cpu"}


def test_runs_claim_their_own_folders(db, tmp_path):
    assert [RunFolder.new_in(tmp_path, "tiny").path.name for _ in range(2)] == ["tiny", "tiny-2"]
    with RunFolder(tmp_path / "tiny").claimed(), pytest.raises(PvcapError, match="another process"):
        train(db, TINY, tmp_path / "tiny", **BRIEFLY)


@pytest.mark.parametrize(
    "where", ["objectives.SupervisedObjective.forward", "samples.TrainingSamples.__getitem__"]
)
def test_a_failure_ends_the_process_and_its_workers(db, tmp_path, where):
    script = f"""
import torch
from pvcap.train import objectives
from pvcap.train import samples
from pvcap_cli.main import app
def fail(*_): raise torch.cuda.OutOfMemoryError()
{where} = fail
app("train --db {db.path} --preset tiny --set workers=2 -o run".split())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 1 and "accumulate" in done.stderr and "max_voxels" in done.stderr


def test_batches_need_no_shared_memory_and_keep_their_tuples_when_pinned(db, monkeypatch):
    from multiprocessing.reduction import ForkingPickler

    samples = TrainingSamples(db, TINY, ("scanrefer",), "scst", 2)
    sent = [samples[0], samples[1]]
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    batch = pin_memory(pickle.loads(ForkingPickler.dumps(SampleBatch.for_another_process(sent))))
    for sample, wanted in zip(batch.samples_on(torch.device("cpu")), sent, strict=True):
        assert not sample.scene.xyz.is_shared()
        torch.testing.assert_close(sample.scene, wanted.scene, rtol=0, atol=0)
        assert sample.sources == wanted.sources and isinstance(sample.sources[0], tuple)


@pytest.mark.parametrize(
    ("environment", "workers"),
    [
        ({}, 8),
        ({"LOCAL_WORLD_SIZE": "4", "WORLD_SIZE": "32"}, 3),
        ({"SLURM_CPUS_PER_TASK": "6", "SLURM_STEP_TASKS_PER_NODE": "4(x8)"}, 5),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x8)"}, 3),
    ],
)
def test_workers_are_counted_from_this_allocation_and_node(monkeypatch, environment, workers):
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.setattr(os, "environ", environment)
    assert default_workers() == workers


def test_ctrl_c_saves_and_a_moved_work_folder_resumes(db, shell, tmp_path, monkeypatch):
    shutil.copytree(db.path, "old/db.zarr")
    forward = SupervisedObjective.forward
    with monkeypatch.context() as patch:
        patch.setattr(
            SupervisedObjective,
            "forward",
            lambda *given: (signal.raise_signal(signal.SIGINT), forward(*given))[1],
        )
        shell(
            "pvcap train --db old/db.zarr --preset tiny --stages mle --max-steps 2 -o old/runs/a",
            130,
        )
    Path("old").rename("new")
    assert "Resuming mle after step 1" in shell("pvcap train --resume -o new/runs/a").stderr


def test_a_validation_split_with_no_objects_is_said_and_trains(db, build, tmp_path, caplog):
    bare = make_scene("bare", db[4].xyz, semantic=np.ones(len(db[4].xyz), int), split="val")
    run = train(
        build([db[0], bare]), TINY, tmp_path / "run", **BRIEFLY | {"stages": "mle,pseudocap"}
    )
    assert run.evaluation.split == "train" and "no validation objects" in caplog.text
    assert "kept no caption at all" in caplog.text


@pytest.mark.parametrize("disguise", ["renamed", "subsampled", "with an extra"])
def test_a_learned_room_is_known_by_its_name_or_by_its_points(
    learned, one_room, db, build, disguise
):
    scene = {
        "renamed": replace(one_room[0], name="other", rgb=None, normal=None),
        "subsampled": one_room[0].with_points(np.arange(len(one_room[0].xyz)) % 50 > 0),
        "with an extra": replace(one_room[0], extras={"multiview": one_room[0].xyz}),
    }[disguise]
    with pytest.raises(PvcapError, match="rooms that the model trained on"):
        evaluate(learned("tiny").model, build([replace(scene, split="val")]))
    assert db[0].name == one_room[0].name  # but another generated room may have its name
    evaluate(learned("tiny").model, build([replace(db[0], split="val")]))


def test_a_real_rooms_name_is_enough(db, tmp_path):
    first, second = (
        build_database([replace(db[k], name=name, split=split)], tmp_path / split)
        for k, name, split in ((0, "Kitchen", "train"), (1, "kitchen", "val"))
    )
    with pytest.raises(PvcapError, match="trained on: kitchen"):
        evaluate(train(first, TINY, tmp_path / "run", **BRIEFLY).model, second)


def test_workers_end_when_their_parent_is_killed(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import os, pathlib, time\n"
        "def work(): pathlib.Path(f'{os.getpid()}.pid').touch(); time.sleep(600)"
    )
    script = (
        "import slow; from pvcap.runtime.parallel import run_tasks\n"
        "list(run_tasks(slow.work, [()] * 2, '', 2, 1))"
    )
    parent = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path)

    def alive():
        states = (Path(f"/proc/{path.stem}/stat") for path in tmp_path.glob("*.pid"))
        return sum(path.exists() and ") Z" not in path.read_text() for path in states)

    for wanted in (2, 0):
        deadline = time.monotonic() + 60
        while alive() != wanted and time.monotonic() < deadline:
            time.sleep(0.1)
        assert alive() == wanted
        parent.kill()
    parent.wait()
