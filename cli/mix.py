"""The `pvcap-mix` program: build, export and preview pseudo frames."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .app import (
    DEFAULT_DB,
    DEFAULT_FRAMES,
    WORK_FOLDER,
    Assignments,
    Ray,
    Seed,
    StorePath,
    Window,
    Workers,
    program,
)
from .output import print_summary

if TYPE_CHECKING:
    from pvcap.augment import MixConfig

app = program("Mix a database's objects into pseudo frames.")

Mode = Annotated[
    str,
    typer.Option(help="paper places objects anywhere, and plausible as a room would hold them."),
]


def _mix_config(mode: str, seed: int, settings: list[str] | None) -> "MixConfig":
    """The mixer's settings, from `--mode`, `--seed` and each `--set`."""
    from pvcap.augment import MixConfig

    return MixConfig().updated({"mode": mode, "seed": seed}).overridden(None, settings or ())


@app.command()
def build(
    db: Annotated[str, typer.Argument(help="The instance database.")] = DEFAULT_DB,
    output: Annotated[
        str, typer.Option("--output", "-o", help="The store to write: a folder or a URL.")
    ] = DEFAULT_FRAMES,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many frames.")] = 1000,
    seed: Seed = 0,
    mode: Mode = "paper",
    layouts_only: Annotated[
        bool,
        typer.Option("--layouts-only", help="Store placements alone. Reading needs DB then."),
    ] = False,
    settings: Assignments = None,
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Write a store of pseudo frames, from training scans only."""
    from pvcap.augment import Mixer
    from pvcap.db import open_store, summarise

    config = _mix_config(mode, seed, settings)
    mixer = Mixer(open_store(db), config)
    frames = mixer.write(output, count, layouts_only=layouts_only, workers=workers, ray=ray)
    print(f"Wrote {output}")
    print_summary(summarise(frames))


@app.command()
def export(
    store: Annotated[
        str, typer.Argument(metavar="[STORE]", help="A frame store or a database.")
    ] = DEFAULT_FRAMES,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=f"The folder to write.  [default: {WORK_FOLDER}/FORMAT]"
        ),
    ] = None,
    format: Annotated[
        str, typer.Option(help="pointcept, votenet, scanrefer, ply or zarr.")
    ] = "ply",
    count: Annotated[
        int | None, typer.Option("--count", "-n", min=1, help="How many. By default all.")
    ] = None,
    db: Annotated[
        str | None, typer.Option(help="For a store of layouts: its database, if that has moved.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Write a store's scenes as the files that another program reads."""
    from pvcap.db import export, open_store
    from pvcap.errors import pluralise

    output = output or WORK_FOLDER / format
    num_scenes = export(open_store(store, db), output, format, limit=count, workers=workers)
    print(f"Wrote {pluralise(num_scenes, 'scene')} to {output}")


@app.command()
def preview(
    store: StorePath = DEFAULT_DB,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help=f"A .png, .html or .ply.  [default: {WORK_FOLDER}/preview.png]"
        ),
    ] = None,
    window: Window = False,
    seed: Seed = 0,
    mode: Mode = "paper",
    rows: Annotated[int, typer.Option(min=1, max=20, help="How many frames.")] = 3,
    settings: Assignments = None,
) -> None:
    """Draw real scans and pseudo frames side by side, with labelled boxes."""
    from pvcap import viz
    from pvcap.db import open_store
    from pvcap.viz.files import check_output_path, save_picture

    if output is None and not window:
        output = WORK_FOLDER / "preview.png"
        output.unlink(missing_ok=True)  # the default place is ours, whichever release wrote there
    if output:
        check_output_path(output, rows)
    config = _mix_config(mode, seed, settings)
    opened_store = open_store(store)
    if output:
        if output.suffix.lower() == ".png":
            save_picture(viz.preview(opened_store, config, rows), output)
        else:
            viz.save(viz.preview_views(opened_store, config, rows), output)
        print(f"Wrote {output}")
    if window:
        viz.window(viz.preview_views(opened_store, config, rows))
