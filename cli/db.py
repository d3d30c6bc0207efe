"""pvcap-db."""

from pathlib import Path
from typing import Annotated

import typer

from .app import DB, Json, StorePath, Workers, program
from .output import print_json, print_summary

app = program("Build and check the instance database.")


@app.command()
def build(
    folder: Annotated[Path, typer.Argument(help="Raw ScanNet, or VoteNet's or ScanRefer's .npy.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The database to write.")] = DB,
    captions: Annotated[
        list[Path] | None,
        typer.Option(help="A ScanRefer JSON file, in place of those in the folder. May repeat."),
    ] = None,
    label_map: Annotated[
        Path | None, typer.Option(help="scannetv2-labels.combined.tsv, if not in the folder.")
    ] = None,
    label_set: Annotated[str, typer.Option(help="scanrefer18 or scannet18.")] = "scanrefer18",
    hold_out: Annotated[
        float,
        typer.Option(min=0, max=1, help="The share of rooms to validate on, if no split is known."),
    ] = 0.2,
    workers: Workers = None,
) -> None:
    """Crop every object of every scan in FOLDER into a database."""
    from pvcap.db import build_database, summarise

    db = build_database(
        folder,
        output,
        captions=captions or (),
        label_map=label_map,
        label_set=label_set,
        hold_out=hold_out,
        workers=workers,
    )
    print(f"Wrote {output}")
    print_summary(summarise(db))


@app.command()
def info(store: StorePath = DB, json: Json = False) -> None:
    """Say what a store holds."""
    from pvcap.db import open_store, summarise

    summary = summarise(open_store(store))
    if json:
        print_json(summary)
    else:
        print(store)
        print_summary(summary)


@app.command()
def verify(store: StorePath = DB, json: Json = False) -> None:
    """Check every byte of a store against its manifest."""
    from pvcap import PvcapError, db

    faults = db.verify(store)
    if json:
        print_json({"ok": not faults, "faults": faults})
    if faults:
        raise PvcapError("\n  ".join([f"{store} is not whole:", *faults]))
    if not json:
        print(f"{store} is whole.")
