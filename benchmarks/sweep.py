"""Every command, reader and adapter, on a tiny input, a usual one, and one ten times larger.

python -m benchmarks.sweep CHECKPOINT

A command's time includes starting its process. With --cold, the tiny one also compiles its kernels.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import torch
import typer
from torch_geometric.data import Data

import pvcap
from benchmarks.scan_files import CLOUDS, MESHES, resampled, sheet, write
from benchmarks.timing import compare, seconds
from pvcap import viz
from pvcap.adapters import mmdet3d, pointcept, pyg, votenet
from pvcap.adapters.dataset import SceneDataset
from pvcap.augment import MixConfig, Mixer, paste_arrays
from pvcap.db import build_database, open_store
from pvcap.io import read_scan
from pvcap.metrics import tables
from pvcap.metrics.protocols import PROTOCOLS

_SIZES = {
    "Tiny": (5, 0.08, 15_000),
    "Usual": (20, 0.025, 150_000),
    "Ten times": (200, 0.025, 1_500_000),
}
"""Rooms in a folder, and their spacing; points in a single scan."""

_COMMANDS = [
    "pvcap synth rooms --scenes {rooms} --spacing {spacing} --seed 7",
    "pvcap-db build rooms",
    "pvcap-db info",
    "pvcap-db verify",
    "pvcap-mix build -n {rooms} --mode plausible -o plausible.zarr",
    "pvcap-mix build -n {rooms}",
    "pvcap-mix export --format pointcept",
    "pvcap-mix export --format ply",
    "pvcap-mix preview",
    "pvcap-mix preview -o preview.html",
    "pvcap label {model}",
    "pvcap eval {model} -o said.json --no-meteor",
    *(f"pvcap score said.json --no-meteor --protocol {name}" for name in PROTOCOLS),
    "pvcap train --preset tiny --max-steps 1",
    "pvcap caption scan.ply --checkpoint {model}",
    "pvcap caption scan.ply --checkpoint {model} -o scan.html",
    "pvcap ground scan.ply 'a chair' --checkpoint {model}",
]


def _commands(
    folder: Path, cache: Path | None, points: int, **words: object
) -> Iterator[tuple[str, float]]:
    env = os.environ | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})
    for line in _COMMANDS:
        if "scan.ply" in line and not (folder / "scan.ply").exists():
            scene = resampled(open_store(folder / "pvcap-work/db.zarr")[0], points)
            write(folder / "scan.ply", scene.xyz, scene.rgb, None)
        program, *arguments = shlex.split(line.format(**words))
        command = [Path(sys.executable).with_name(program), *arguments]
        run = partial(subprocess.run, command, cwd=folder, env=env, check=True, capture_output=True)
        yield f"`{line}`", seconds(run)


def _functions(folder: Path, points: int, checkpoint: Path) -> Iterator[tuple[str, Callable]]:
    db = open_store(folder / "pvcap-work/db.zarr")
    scene, model = resampled(db[0], points), pvcap.load(checkpoint)
    for name in CLOUDS + MESHES:
        xyz, faces = sheet(points) if name in MESHES else (scene.xyz, None)
        write(folder / name, xyz, scene.rgb[: len(xyz)], faces)
        options = {"up": "z", "units": "m"} if name in MESHES else {}
        yield f"`read_scan`, {name}", partial(read_scan, folder / name, **options)
    yield "`model.caption`", partial(model.caption, scene)
    yield "`model.ground`, 100 sentences", partial(model.ground, scene, ["a chair"] * 100)
    for name in ("a.html", "a.png"):
        yield f"`viz.save`, {name}", partial(viz.save, viz.View.of(scene), folder / name)

    scans = [resampled(db[row], points) for row in db.split("train")[:3]]
    db = build_database(scans, folder / "dense.zarr", hold_out=0)
    for mode in ("paper", "plausible"):
        mixer = Mixer(db, MixConfig(mode=mode))
        yield f"`Mixer.frame`, {mode}", partial(mixer.frame, 0)
        yield f"`paste_arrays`, {mode}", partial(paste_arrays, mixer, 0, **scene.arrays)
    yield "`SceneDataset`, pasting", partial(SceneDataset(db, paste=mixer).__getitem__, 0)
    table, labels = np.hstack([scene.xyz, scene.rgb]), (scene.instance + 1, scene.semantic)
    transforms = [module.PvcapPaste(db) for module in (pointcept, votenet, pyg, mmdet3d)]
    sample = {"coord": scene.xyz, "color": table[:, 3:], "normal": scene.normal}
    yield "Pointcept's transform, without labels", lambda: transforms[0](dict(sample))
    yield "VoteNet's", partial(transforms[1], table, *labels, np.zeros((0, 7)))
    data = Data(pos=torch.from_numpy(scene.xyz), y=torch.from_numpy(scene.semantic).long())
    yield "PyTorch Geometric's", partial(transforms[2], data)
    cloud = SimpleNamespace(tensor=torch.from_numpy(table), attribute_dims={"color": [3, 4, 5]})
    cloud.new_point = lambda rows: rows
    masks = {"pts_instance_mask": labels[0], "pts_semantic_mask": labels[1]}
    yield "mmdetection3d's", lambda: transforms[3]({"points": cloud, **masks})


def main(
    checkpoint: Annotated[Path, typer.Argument(help="Such as the demo's.")],
    cold: bool = False,
    only: Annotated[str, typer.Option(help="Which sizes.")] = ",".join(_SIZES),
) -> None:
    rows = defaultdict(dict)
    for size in only.split(","):
        rooms, spacing, points = _SIZES[size]
        with tempfile.TemporaryDirectory() as name:
            folder, words = Path(name), {"rooms": rooms, "spacing": spacing}
            cache = folder / "kernels" if cold and size == "Tiny" else None
            for title, time in _commands(
                folder, cache, points, model=checkpoint.resolve(), **words
            ):
                rows[title][f"{size}, ms"] = f"{1000 * time:,.0f}"
            for title, call in _functions(folder, points, checkpoint):
                time = compare(title, call, repeats=1 if points > 1e6 else 3).ours
                rows[title][f"{size}, ms"] = f"{1000 * time:,.{int(time < 0.01)}f}"
    print(tables.format_rows([{"Work": title} | own for title, own in rows.items()], "table"))


if __name__ == "__main__":
    typer.run(main)
