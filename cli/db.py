"""The `pvcap-db` program: build, describe and check a store."""

from pathlib import Path
from typing import Annotated

import typer

from .app import DEFAULT_DB, Json, Ray, StorePath, Units, Up, Workers, program
from .output import print_json, print_summary

app = program("Build and check the instance database.")


@app.command()
def build(
    folder: Annotated[
        Path,
        typer.Argument(
            help="Scans: ScanNet, S3DIS, 3RScan or ARKitScenes as downloaded, .npy arrays, "
            "Pointcept's, mmdetection3d's, PLY or Zarr."
        ),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", help="The database to write: a folder or a URL.")
    ] = DEFAULT_DB,
    reader: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Read only this layout: scannet, votenet, 3rscan, arkitscenes, scannetpp, "
            "pointcept, mmdet3d, s3dis, ply, zarr, boxes, or your own as my_package:MyReader. "
            "By default all are tried.",
        ),
    ] = None,
    captions: Annotated[
        list[Path] | None,
        typer.Option(
            help="ScanRefer JSON, or Nr3D or Sr3D CSV, in place of those found. May repeat."
        ),
    ] = None,
    label_map: Annotated[
        Path | None, typer.Option(help="scannetv2-labels.combined.tsv, if not in the folder.")
    ] = None,
    label_set: Annotated[
        str | None,
        typer.Option(
            help="scanrefer18, scannet18, scannet200, scannetpp, s3dis, arkitscenes or indoor. "
            "By default, what fits."
        ),
    ] = None,
    classes: Annotated[
        Path | None, typer.Option(help="Your own labels: a line for each, such as '3 chair'.")
    ] = None,
    background: Annotated[
        str | None, typer.Option(metavar="A,B", help="The bare room's labels, such as wall,floor.")
    ] = None,
    multiview: Annotated[
        Path | None, typer.Option(help="An HDF5 file of features, if not in the folder.")
    ] = None,
    no_multiview: Annotated[
        bool, typer.Option("--no-multiview", help="Leave out the features that are in the folder.")
    ] = False,
    up: Up = None,
    units: Units = None,
    spacing: Annotated[
        float | None,
        typer.Option(
            metavar="METRES",
            help="Thin the scans to this spacing. 0 keeps every point.  "
            "[default: 0.02 for S3DIS, ScanNet++ and ARKitScenes, and else 0]",
        ),
    ] = None,
    val: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN", help="The validation scans, such as 'Area_6*'. May repeat."
        ),
    ] = None,
    hold_out: Annotated[
        float,
        typer.Option(min=0, max=1, help="The share of rooms to validate on, if no split is known."),
    ] = 0.2,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Finish without the scans that cannot be read.")
    ] = False,
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Crop every object of every scan in FOLDER into a database. Unchanged scans are skipped."""
    from pvcap.db import build_database, summarise

    background_labels = [name.strip() for name in background.split(",")] if background else None
    db = build_database(
        folder,
        output,
        reader=reader,
        captions=captions or (),
        label_map=label_map,
        label_set=label_set,
        classes=classes,
        background=background_labels,
        multiview=multiview or not no_multiview,
        up=up,
        units=units,
        spacing=spacing,
        val=val or (),
        hold_out=hold_out,
        skip_bad=skip_bad,
        workers=workers,
        ray=ray,
    )
    print(f"Wrote {output}")
    print_summary(summarise(db))


@app.command()
def info(store: StorePath = DEFAULT_DB, json: Json = False) -> None:
    """Say what a store holds."""
    from pvcap.db import open_store, summarise

    summary = summarise(open_store(store))
    if json:
        print_json(summary)
    else:
        print(store)
        print_summary(summary)


@app.command()
def verify(store: StorePath = DEFAULT_DB, json: Json = False) -> None:
    """Check every byte of a store against its manifest."""
    from pvcap import PvcapError, db

    faults = db.verify(store)
    if json:
        print_json({"ok": not faults, "faults": faults})
    if faults:
        raise PvcapError("\n  ".join([f"{store} is not whole:", *faults]))
    if not json:
        print(f"{store} is whole.")
