"""Two processes over gloo, started as Slurm and torchrun start them."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from pvcap.augment import Mixer
from pvcap.db import build_database, open_store
from pvcap.model import load_checkpoint
from pvcap.scene import Objects
from pvcap.train.distributed import Job
from pvcap.train.evaluate import evaluate
from pvcap.train.presets import tiny
from pvcap.train.pseudocap.label import label_frames
from pvcap.train.run import train
from pvcap.train.samples import batch_indices

CLI = ["-m", "pvcap_cli"]


def srun(*arguments):
    """What each of two tasks prints."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    env = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": "1"}
    env |= {"SLURM_STEP_NUM_TASKS": "2", "CUDA_VISIBLE_DEVICES": ""}
    tasks = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=env | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        printed = [task.communicate(timeout=300)[0] for task in tasks]
    finally:
        for task in tasks:
            task.kill()
    assert [task.returncode for task in tasks] == [0, 0]
    return printed


@pytest.fixture(scope="module")
def learned(db, tmp_path_factory):
    config = tiny().updated({"model": {"voxel": 0.15}, "teacher": {"min_confidence": 0}})
    return train(db, config, tmp_path_factory.mktemp("run"), stages="mle", device="cpu").folder


def test_each_sample_goes_to_one_process_once():
    jobs = [Job(rank=rank, world_size=3) for rank in range(3)]
    parts = [part for job in jobs for part in batch_indices(range(2, 4), 12, 2, job)]
    assert sorted(index for part in parts for index in part) == list(range(24, 48))
    assert {len(part) for part in parts} == {2}


def test_torchrun_trains_though_a_process_has_no_captions_or_no_objects(db, tmp_path):
    mute = replace(db[1], objects=replace(db[1].objects, caption_table=()))
    bare = replace(db[2], objects=Objects(), instance=db[2].instance * 0 - 1)
    uneven = build_database([db[0], mute, bare, db[4]], tmp_path / "db.zarr")
    head = "model.head={kind='cagroup', width=8, group_kernel=3, wide_kernel=3}"
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    options = f"--db {uneven.path} --preset tiny --max-steps 3 --device cpu -o {tmp_path}/run"
    settings = ["--set", head, "--set", "model.voxel=0.15", "--set", "accumulate=2"]
    command = [*launch, "--local-addr=127.0.0.1", *CLI, "train", *options.split(), *settings]
    printed = subprocess.run(
        [*command, "--set", "batch_size=4", "--set", "workers=1"],
        check=True,
        stdout=subprocess.PIPE,
        timeout=300,
    )
    assert printed.stdout.count(b"Model:") == 1
    alone = evaluate(load_checkpoint(tmp_path / "run", "cpu").model, uneven).as_json()
    assert json.loads((tmp_path / "run" / "metrics.json").read_text()) == pytest.approx(alone)


def test_two_processes_score_each_scan_once_as_one_does(learned, db, one_thread):
    options = f"--db {db.path} --split train --json --no-meteor".split()
    first, second = srun(*CLI, "eval", learned.model, *options)
    alone = evaluate(load_checkpoint(learned.model, "cpu").model, db, "train").as_json()
    assert json.loads(first) == alone and alone["cider@0.25"] > 0 and second == ""


def test_two_processes_label_as_one_does(learned, db, tmp_path, one_thread, monkeypatch):
    monkeypatch.setattr("pvcap.db.frames._MAX_FRAMES_PER_PART", 2)
    shared, single = (Mixer(db).write(tmp_path / name, 5) for name in ("a.zarr", "b.zarr"))
    first, _ = srun(*CLI, "label", learned.model, "--frames", shared.path)
    outcomes = label_frames(learned.model, single, device="cpu")
    assert first.strip() == str(outcomes) and len(shared.manifest.parts) == 3
    assert open_store(shared.path).manifest.captions == open_store(single.path).manifest.captions
    assert outcomes["kept"] > 0


NORMS = """
import sys, torch
from pvcap.model.ops import sparse
from pvcap.train.distributed import join_job
job = join_job("cpu")
torch.manual_seed(0)
x, direction = (3 + torch.randn(2, 9, 4)).requires_grad_().unbind()
rows = [torch.arange(9)] if job.world_size == 1 else torch.arange(9).split([2, 7])
rows = rows[job.rank]
grid, _ = sparse.VoxelGrid.from_cells(rows // 5, rows[:, None].repeat(1, 3), sparse.Backend(), 2)
plain, grouped = norms = torch.nn.ModuleList([sparse.BatchNorm(4), sparse.GroupedBatchNorm(4, 2)])
sparse.synchronise_batch_norms(norms, job.sum if job.world_size > 1 else None)
out = plain(x[rows]) + grouped(x[rows], grid)
[gradient] = torch.autograd.grad(out, x, direction[rows])
found = out, gradient[rows], plain.running_var, grouped.running_var
torch.save(found, f"{sys.argv[1]}/{job.world_size}{job.rank}.pt")
"""


def test_norms_are_those_of_the_whole_batch_though_a_process_lacks_a_class(tmp_path):
    srun("-c", NORMS, tmp_path)
    subprocess.run([sys.executable, "-c", NORMS, tmp_path], check=True)
    whole, a, b = (torch.load(tmp_path / f"{n}.pt", weights_only=True) for n in (10, 20, 21))
    torch.testing.assert_close([torch.cat([a[k], b[k]]) for k in (0, 1)], whole[:2])
    torch.testing.assert_close([a[2:], b[2:]], [whole[2:], whole[2:]])
