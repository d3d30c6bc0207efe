"""The `pvcap` program."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .app import WORK_FOLDER, Device, Json, Seed, Workers, program
from .output import print_json, print_run
from .scans import caption, ground
from .scoring import evaluate, score
from .training import label, settings, train

app = program("Train, score and run models that find and describe the objects in 3D indoor scans.")


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where everything goes.")
    ] = WORK_FOLDER,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Caption a simulated room, and then train a small model, in a few minutes."""
    from pvcap.train.demo import run_demo

    run, extra_figures = run_demo(folder, seed=seed, device=device)
    print_run(run, [f"{title}: {value:.1f}" for title, value in extra_figures.values()])


def synth(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new folder, or NAME.zarr for a database.")
    ],
    scenes: Annotated[
        int, typer.Option(help="How many rooms. Every fifth is for validation.")
    ] = 40,
    seed: Seed = 0,
    spacing: Annotated[float, typer.Option(help="Metres between vertices.")] = 0.025,
    unusual: Annotated[
        bool, typer.Option("--unusual", help="Put any furniture anywhere, unlike people.")
    ] = False,
    furniture: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="More furniture: .sh3f libraries, or chair/*.obj."),
    ] = None,
    frames: Annotated[
        int, typer.Option(help="How many posed RGB-D frames to put in each scan's folder.")
    ] = 0,
    workers: Workers = None,
) -> None:
    """Simulate scans of rooms, with sentences, in ScanNet's and ScanRefer's formats."""
    from pvcap.errors import PvcapError, pluralise
    from pvcap.synth import write_database, write_dataset

    write: Callable[..., object] = partial(write_dataset, frames=frames)
    if folder.suffix == ".zarr":
        if frames:
            raise PvcapError(f"{folder}: a database holds no images. With --frames, name a folder.")
        write = write_database
    write(
        folder, scenes, seed, spacing=spacing, unusual=unusual, furniture=furniture, workers=workers
    )
    print(f"Wrote {pluralise(scenes, 'room')} to {folder}")


def doctor(json: Json = False) -> None:
    """Say what works on this machine, and how to mend what does not."""
    from pvcap.doctor import installed_versions, run_probes

    versions = installed_versions()
    if not json:
        print(", ".join(f"{name} {version}" for name, version in versions.items()))
    probes = []
    for probe in run_probes():
        probes.append(probe)
        if json:
            continue
        state = "works"
        if not probe.works:
            state = "BROKEN" if probe.needed else "absent"
        print(f"  {probe.name:18}{state:8}{probe.detail}", flush=True)
        if probe.remedy:
            print(f"{'':28}To mend it: {probe.remedy}")
    if json:
        print_json({"versions": versions, "findings": [probe._asdict() for probe in probes]})
    if any(probe.needed and not probe.works for probe in probes):
        raise typer.Exit(1)


for command in (caption, ground, demo, synth, train, settings, label):
    app.command()(command)
app.command("eval")(evaluate)
app.command()(score)
app.command()(doctor)
