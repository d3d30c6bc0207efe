"""How time and memory grow from a small input to a tenfold one, with the included model.

python -m benchmarks.scaling [--only rooms,storeys,points,graph,files,datasets]

Times are CPU times on one thread. Commands run inside this process, so they leave out start-up.
The user time leaves out the system's, which mostly goes to handing out fresh pages of memory.
Memory is the peak above what the process held before, as Linux reports it.
"""

import io
import re
import resource
import shlex
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from pvcap_cli import db, mix
from pvcap_cli import main as pvcap_program

import pvcap
from benchmarks.scan_files import resampled, sheet, write
from benchmarks.storeys import on_origin, stacked
from benchmarks.timing import cpu_clock, seconds
from pvcap import predict, viz
from pvcap.graph import SceneGraph
from pvcap.inventory import take_inventory
from pvcap.io import read_scan
from pvcap.io.results.named_boxes import encode_boxes
from pvcap.io.results.records import to_json
from pvcap.io.results.table import encode_table
from pvcap.io.scans.hints import ScanHints
from pvcap.io.scans.reader import open_scan
from pvcap.scene import Scene
from pvcap.synth.simulation import SimulationSettings, simulate_scene

_PROGRAMS = {"pvcap": pvcap_program.app, "pvcap-db": db.app, "pvcap-mix": mix.app}
_SEED = 31  # of rooms that the included model has not seen
_ROOM_PITCH_METRES = 9
_SENTENCE = "the chair closest to the door"
_ALL_OUTPUTS = "-o a.json -o a.csv -o labelled.ply -o a.glb -o a.html"

Jobs = Iterator[tuple[str, Callable[[], object]]]
"""Each job's title and function. A job may need what those before it have left."""


def _command(line: str) -> tuple[str, Callable[[], None]]:
    program, *arguments = shlex.split(line)

    def run() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            status = _PROGRAMS[program](arguments, standalone_mode=False)
        assert not status, errors.getvalue()

    return f"`{line}`", run


def _room(index: int = 0) -> Scene:
    return simulate_scene(SimulationSettings(seed=_SEED), index)


def _on_a_grid(count: int) -> np.ndarray:
    """(count, 3) places for rooms, side by side."""
    columns = int(np.ceil(count**0.5))
    return np.array([[*divmod(index, columns), 0] for index in range(count)]) * _ROOM_PITCH_METRES


def _scan_jobs(xyz: np.ndarray, rgb: np.ndarray) -> Jobs:
    write(Path("scan.ply"), xyz, rgb, None)
    hints = ScanHints.parse(None, None, None, None)
    yield "`read_scan`", partial(read_scan, "scan.ply")
    scan = open_scan(Path("scan.ply"), hints)
    model = pvcap.load()
    results = []
    yield "`model.caption`, checked", lambda: results.append(model.caption(scan.scene))
    yield "`take_inventory`", partial(take_inventory, scan.scene, results[0])
    model.caption = lambda *_, **__: results[0]  # the exports need no second pass
    report = predict.caption(model, scan, max_view_points=500_000)
    yield "JSON", partial(to_json, report.record)
    yield "CSV", partial(encode_table, [report.record])
    yield "GLB", partial(encode_boxes, report.record)
    yield "Labelled PLY", partial(report.write_points, Path("points.ply"))
    yield "HTML", partial(viz.save, report.views, Path("page.html"))


def _rooms(scale: int) -> Jobs:
    room = _room()
    xyz = np.vstack([on_origin(room) + place for place in _on_a_grid(scale)])
    yield from _scan_jobs(xyz, np.tile(room.rgb, (scale, 1)))
    yield "`model.ground`", partial(pvcap.load().ground, read_scan("scan.ply"), _SENTENCE)
    yield _command(f"pvcap caption scan.ply {_ALL_OUTPUTS}")
    yield _command(f"pvcap ground '{_SENTENCE}' --boxes a.json")


def _storeys(scale: int) -> Jobs:
    room = _room()
    xyz = np.vstack(stacked([on_origin(room)] * scale, slab=0.3))
    write(Path("scan.ply"), xyz, np.tile(room.rgb, (scale, 1)), None)
    yield _command("pvcap caption scan.ply --up z --units m")


def _points(scale: int) -> Jobs:
    room = resampled(_room(), 150_000 * scale)
    yield from _scan_jobs(room.xyz, room.rgb)
    yield _command(f"pvcap ground scan.ply '{_SENTENCE}' -o a.html")


def _graph(scale: int) -> Jobs:
    objects = _room().objects
    copies = 900 // len(objects) // 10 * scale
    boxes = np.vstack([objects.boxes + np.pad(place, (0, 3)) for place in _on_a_grid(copies)])
    graph = partial(SceneGraph, list(objects.names) * copies, boxes)  # each job has a new one
    yield "`ground`", lambda: graph().ground(_SENTENCE)
    yield "`ground`, between", lambda: graph().ground("the chair between a table and a door")
    yield "`describe`, one object", lambda: graph().describe(0)
    yield "`objection`", lambda: graph().objection("the chair next to the table", 0)
    yield "`relations`", lambda: graph().relations


def _files(scale: int) -> Jobs:
    xyz, faces = sheet(50_000 * scale)
    rgb = np.random.default_rng(0).integers(0, 256, xyz.shape, np.uint8)
    for name in ("a.e57", "a.stl", "a.usdz", "a.zip", "ascii.ply"):
        write(Path(name), xyz, rgb, faces)
        yield f"`read_scan`, {name}", partial(read_scan, name, up="z", units="m")


def _datasets(scale: int) -> Jobs:
    _, simulate = _command(f"pvcap synth rooms --scenes {3 * scale} --seed {_SEED} --workers 1")
    yield "`pvcap synth`", simulate
    yield _command("pvcap-db build rooms --workers 1")
    yield _command("pvcap-mix export pvcap-work/db.zarr --format zarr -o plain.zarr --workers 1")
    yield _command("pvcap eval indoor --split train --no-meteor --no-truth -o said.json")
    yield _command("pvcap score said.json --split train --no-meteor")
    yield _command("pvcap train --init indoor --max-steps 1")


_INPUTS = {
    "rooms": _rooms,
    "storeys": _storeys,
    "points": _points,
    "graph": _graph,
    "files": _files,
    "datasets": _datasets,
}


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def _user_clock() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_utime


def _measure(jobs: Jobs) -> dict[str, tuple[float, float, float]]:
    """Each job's CPU seconds, the user time among those, and its megabytes."""
    costs = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for title, job in jobs:
            Path("/proc/self/clear_refs").write_text("5")  # which resets this process's peak
            held = _megabytes("VmRSS")
            user_start = _user_clock()
            time = seconds(job, cpu_clock)
            costs[title] = time, _user_clock() - user_start, _megabytes("VmHWM") - held
    return costs


def main(
    only: Annotated[str, typer.Option(help="Which inputs.")] = ",".join(_INPUTS),
    repeats: Annotated[int, typer.Option(min=1, help="Each figure is their median.")] = 3,
) -> None:
    torch.set_num_threads(1)
    print("| Input | Work | Small, ms | Tenfold, ms | Growth | Tenfold user time, ms ", end="")
    print("| Small, MB | Tenfold, MB |")
    print("|---" * 8 + "|")
    for name in only.split(","):
        _measure(_INPUTS[name](1))  # which compiles
        turns = [[_measure(_INPUTS[name](scale)) for scale in (1, 10)] for _ in range(repeats)]
        for title in turns[0][0]:
            small, large = np.median([[costs[title] for costs in turn] for turn in turns], axis=0)
            time, _, memory = small
            large_time, large_user_time, large_memory = large
            cells = [name, title, f"{1000 * time:,.1f}", f"{1000 * large_time:,.1f}"]
            cells += [f"{large_time / time:.1f}×", f"{1000 * large_user_time:,.1f}"]
            cells += [f"{memory:,.0f}", f"{large_memory:,.0f}"]
            print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    typer.run(main)
