"""How long `pvcap caption` takes on a scan of 70,000 points, as a multiple of `import torch`.

python -m benchmarks.start_up [SCAN]

The first run has an empty cache of kernels, as after installing. By default the room is simulated.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.scan_files import resampled, write
from benchmarks.timing import cpu_clock, seconds
from pvcap.io import read_scan
from pvcap.metrics import tables
from pvcap.synth.simulation import SimulationSettings, simulate_scene

_POINTS = 70_000


def main(
    scan: Annotated[Path | None, typer.Argument(help="It is brought to 70,000 points.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Turns, of which medians are shown.")] = 3,
) -> None:
    scene = read_scan(scan) if scan else simulate_scene(SimulationSettings(), 0)
    scene = resampled(scene, _POINTS)
    caption = ["-m", "pvcap_cli", "caption", "scan.ply"]
    commands = {"import torch": ["-c", "import torch"], "First run": caption, "Later": caption}
    wall_times = {title: [] for title in commands}
    cpu_times = {title: [] for title in commands}
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "scan.ply"), scene.xyz, scene.rgb, None)
            for title, arguments in commands.items():
                began = cpu_clock()
                wall_times[title].append(_run(arguments, folder))
                cpu_times[title].append(cpu_clock() - began)

    rows = [{"Command": title} for title in commands]
    for clock, times in (("Elapsed", wall_times), ("CPU", cpu_times)):
        medians = [statistics.median(turns) for turns in times.values()]
        for row, median in zip(rows, medians, strict=True):
            row[clock] = f"{median:.2f} s, {median / medians[0]:.1f}×"
    print(tables.format_rows(rows, "markdown"))


def _run(arguments: list[str], folder: str) -> float:
    """The seconds that Python takes in `folder`, which also holds its compiled kernels."""
    env = os.environ | {"NUMBA_CACHE_DIR": folder}
    command = [sys.executable, *arguments]
    return seconds(
        lambda: subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    )


if __name__ == "__main__":
    typer.run(main)
