"""Reading a stored frame beside TensorStore; feeding a trainer; and starting up."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tensorstore
import torch

from benchmarks import floors
from benchmarks.scan_files import resampled
from benchmarks.timing import Row, compare
from pvcap.augment import MixConfig, Mixer
from pvcap.db import Store, build_database
from pvcap.model.inputs import voxelise
from pvcap.model.ops.sparse import choose_backend
from pvcap.train.config import TrainConfig
from pvcap.train.samples import TrainingSamples

_POINTS, _SAMPLES = 150_000, 200


def rows(db: Store, scratch: Path) -> Iterator[Row]:
    frames = Mixer(db, MixConfig(keep_objects=True)).write(scratch / "frames.zarr", 1)
    part, frame = frames.manifest.parts[0], frames[0]
    specs = (
        {"driver": "zarr3", "kvstore": f"file://{frames.path / part.path / name}/"}
        for name in part.arrays
    )
    arrays = [tensorstore.open(spec).result() for spec in specs]

    def peer() -> list[np.ndarray]:
        return [read.result() for read in [array.read() for array in arrays]]

    work = f"Read a stored frame of {len(frame.xyz):,} points"
    row = compare(work, lambda: frames[0], "TensorStore, already open", peer, repeats=200)
    yield row._replace(floor=floors.copying(sum(a.nbytes for a in frame.arrays.values())))

    scans = (replace(resampled(db[row], _POINTS), split="train") for row in range(len(db))[:20])
    dense, config = build_database(scans, scratch / "dense.zarr"), TrainConfig()
    backend, threads = choose_backend("auto", torch.device("cpu")), torch.get_num_threads()
    torch.set_num_threads(1)
    for mode in ("paper", "plausible"):
        frame_of = Mixer(dense, MixConfig(mode=mode)).frame
        samples = TrainingSamples(dense, config, ("scanrefer",), "pseudocap", _SAMPLES, frame_of)

        def feed(sort: bool, samples: TrainingSamples = samples) -> None:
            for cloud in (samples[index].scene for index in range(_SAMPLES)):
                if sort:
                    voxelise([cloud], backend)

        work = f"A loader's sample of {_POINTS:,} points, {mode}: mixed, augmented and in cells"
        yield compare(work, partial(feed, False), repeats=5, per=_SAMPLES)
        work = "The same, and merged into voxels, which in training is the network's device's work"
        yield compare(work, partial(feed, True), repeats=5, per=_SAMPLES)
    torch.set_num_threads(threads)

    run = partial(subprocess.run, check=True, capture_output=True)
    bare = compare("", partial(run, [sys.executable, "-c", ""])).ours
    for title, line in (
        ("`pvcap --help`", ["-m", "pvcap_cli", "--help"]),
        ("`import pvcap.augment`", ["-c", "import pvcap.augment"]),
    ):
        yield compare(title, partial(run, [sys.executable, *line]))._replace(floor=bare)
