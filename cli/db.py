"""The `pvcap-db` program: build, describe and check a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pvcap import PvcapError

from .app import DEFAULT_DB, Json, Ray, StorePath, Units, Up, Workers, program
from .output import print_json, print_summary

if TYPE_CHECKING:
    from pvcap.vision.recipe import FeatureSettings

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
            "pointcept, mmdet3d, s3dis, ply, zarr, boxes, scans, or your own as "
            "my_package:MyReader. By default all are tried.",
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
    features: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Compute multiview features from the scans' RGB-D frames with this image model: "
            "a Hugging Face id, a folder, or default (facebook/dinov2-small).",
        ),
    ] = None,
    feature_channels: Annotated[
        int | None, typer.Option(help="The width of each point's feature.  [default: 128]")
    ] = None,
    feature_frames: Annotated[
        int | None, typer.Option(help="The most frames to use of each scan.  [default: 48]")
    ] = None,
    features_from: Annotated[
        Path | None,
        typer.Option(metavar="CHECKPOINT", help="Compute the very features that this model takes."),
    ] = None,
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
        features=_feature_settings(features, feature_channels, feature_frames),
        features_from=features_from,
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


def _feature_settings(
    model: str | None, channels: int | None, max_frames: int | None
) -> "FeatureSettings | None":
    from pvcap.vision.recipe import FeatureSettings

    options = {"model": model, "channels": channels, "max_frames": max_frames}
    given = {name: value for name, value in options.items() if value is not None}
    if given and model is None:
        raise PvcapError("--feature-channels and --feature-frames go with --features.")
    return FeatureSettings().updated(given, "--features") if given else None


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
    from pvcap import db

    faults = db.verify(store)
    if json:
        print_json({"ok": not faults, "faults": faults})
    if faults:
        raise PvcapError("\n  ".join([f"{store} is not whole:", *faults]))
    if not json:
        print(f"{store} is whole.")
