"""pvcap-mix."""

from pathlib import Path
from typing import Annotated

import typer

from .app import DB, FRAMES, WORK, Seed, Set, StorePath, Workers, program
from .output import print_summary

app = program("Mix a database's objects into pseudo frames.")


@app.command()
def build(
    db: Annotated[Path, typer.Argument(help="The instance database.")] = DB,
    output: Annotated[Path, typer.Option("--output", "-o", help="The store to write.")] = FRAMES,
    count: Annotated[int, typer.Option("--count", "-n", min=1, help="How many frames.")] = 1000,
    seed: Seed = 0,
    mode: Annotated[str, typer.Option(help="How objects are placed.")] = "paper",
    layouts_only: Annotated[
        bool, typer.Option("--layouts-only", help="Store placements alone. Reading needs DB then.")
    ] = False,
    settings: Set = None,
    workers: Workers = None,
) -> None:
    """Write a store of pseudo frames, from training scans only."""
    from pvcap.augment import MixConfig, Mixer
    from pvcap.db import open_store, summarise

    config = MixConfig().updated({"mode": mode, "seed": seed}).overridden(None, settings or ())
    mixer = Mixer(open_store(db), config)
    frames = mixer.write(output, count, layouts_only=layouts_only, workers=workers)
    print(f"Wrote {output}")
    print_summary(summarise(frames))
    missed = mixer.shortfall(map(frames.layout, range(count)))
    if collided := ", ".join(f"{name} {number:,}" for name, number in missed.items() if number):
        print(f"Rejected for colliding: {collided}.")


@app.command()
def preview(
    store: StorePath = DB,
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG to write.")] = WORK
    / "preview.png",
    seed: Seed = 0,
    rows: Annotated[int, typer.Option(min=1, max=20, help="How many frames.")] = 3,
    settings: Set = None,
) -> None:
    """Draw real scans and pseudo frames side by side, with labelled boxes."""
    from pvcap import PvcapError, viz
    from pvcap.augment import MixConfig
    from pvcap.db import open_store

    if output.suffix.lower() != ".png":
        raise PvcapError(f"{output}: a preview is a PNG, so its name must end in .png")
    sheet = viz.preview(
        open_store(store), MixConfig(seed=seed).overridden(None, settings or ()), rows
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(output)
    print(f"Wrote {output}")
