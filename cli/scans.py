"""pvcap caption and pvcap ground."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from .app import RUNS_FOLDER, AllowImport, Device, Json, Units, Up, Window, import_allowed
from .scan_reports import OutputOptions, report_on_scans

_SCAN_FORMATS = "PLY, OBJ, GLB, OFF, XYZ, PCD, LAS, LAZ, .npy, or a ScanNet scan's folder."
CheckpointOption = Annotated[
    Path | None,
    typer.Option(
        help="A .safetensors file, a run's folder, or indoor for the included model.  "
        f"[default: your latest run in {RUNS_FOLDER}, or else indoor]"
    ),
]
OutputFiles = Annotated[
    list[Path] | None,
    typer.Option("--output", "-o", help="Write a .json, .html or .png. It can be given again."),
]
RoomHeight = Annotated[
    float | None, typer.Option(help="The scan's true height in metres, if it has no known scale.")
]
Columns = Annotated[
    str | None, typer.Option(help="A text file's or an array's columns, such as id,x,y,z,r,g,b.")
]


def caption(
    scans: Annotated[list[Path], typer.Argument(metavar="SCAN...", help=_SCAN_FORMATS)],
    checkpoint: CheckpointOption = None,
    outputs: OutputFiles = None,
    window: Window = False,
    up: Up = None,
    units: Units = None,
    room_height: RoomHeight = None,
    columns: Columns = None,
    min_score: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Leave out fainter boxes.  [default: the model's own]"),
    ] = None,
    json: Json = False,
    device: Device = None,
    allow_import: AllowImport = None,
) -> None:
    """Find the objects in your own scans, and describe each."""
    from pvcap import predict
    from pvcap.io.scans.hints import ScanHints

    hints = ScanHints.parse(up, units, room_height, columns)
    import_allowed(allow_import)
    options = OutputOptions(outputs or [], window, json, num_views=len(scans))
    task = partial(predict.caption, min_score=min_score)
    report_on_scans(task, scans, hints, checkpoint, device, options)


def ground(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help=_SCAN_FORMATS)],
    texts: Annotated[
        list[str], typer.Argument(metavar="TEXT...", help="One or more sentences, each in quotes.")
    ],
    checkpoint: CheckpointOption = None,
    outputs: OutputFiles = None,
    window: Window = False,
    up: Up = None,
    units: Units = None,
    room_height: RoomHeight = None,
    columns: Columns = None,
    top: Annotated[int, typer.Option(min=1, help="How many boxes for each sentence.")] = 5,
    json: Json = False,
    device: Device = None,
    allow_import: AllowImport = None,
) -> None:
    """Find the object in your own scan that a sentence means."""
    from pvcap import predict
    from pvcap.io.scans.hints import ScanHints

    hints = ScanHints.parse(up, units, room_height, columns)
    import_allowed(allow_import)
    options = OutputOptions(outputs or [], window, json, num_views=len(texts))
    task = partial(predict.ground, texts=texts, top=top)
    report_on_scans(task, [scan], hints, checkpoint, device, options)
