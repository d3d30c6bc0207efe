"""pvcap caption and pvcap ground."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pvcap import PvcapError

from .app import (
    RUNS_FOLDER,
    AllowImport,
    Device,
    Json,
    Precision,
    Units,
    Up,
    Window,
    import_allowed,
)
from .scan_reports import OutputOptions, ScanTask, model_task, report_on_scans

if TYPE_CHECKING:
    from pvcap.io.scans.hints import ScanHints
    from pvcap.predict import PhotoUse

_SCAN_FORMATS = (
    "PLY, OBJ, GLB, USDZ, STL, OFF, XYZ, PCD, E57, LAS, LAZ, .npy, a zipped export, "
    "a ScanNet scan's folder, or posed RGB-D frames: their folder, .sens or transforms.json."
)
CheckpointOption = Annotated[
    Path | None,
    typer.Option(
        help="A .safetensors file, a run's folder, hf://owner/name, or indoor (included).  "
        f"[default: your latest run in {RUNS_FOLDER}, or else indoor]"
    ),
]
OutputFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        help="Write a .json, .csv, .html or .png; a .ply of labelled points, or a folder of those; "
        "or a .glb of boxes. It can be given again.",
    ),
]
RoomHeight = Annotated[
    float | None, typer.Option(help="The scan's true height in metres, if it has no known scale.")
]
Columns = Annotated[
    str | None, typer.Option(help="A text file's or an array's columns, such as id,x,y,z,r,g,b.")
]
MinScore = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Leave out fainter boxes.  [default: the model's own]"),
]
Checked = Annotated[
    bool,
    typer.Option("--checked/--unchecked", help="Use the scene graph, or the network's head alone."),
]
ImageTextModel = Annotated[
    str | None,
    typer.Option(help="For photos: a SigLIP model's Hugging Face id, or its folder."),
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
    min_score: MinScore = None,
    checked: Checked = True,
    photos: Annotated[
        bool,
        typer.Option(
            "--photos",
            help="Add finer names and materials from the scan's photos or texture. "
            "It downloads a model of 1.5 GB.",
        ),
    ] = False,
    image_text_model: ImageTextModel = None,
    json: Json = False,
    device: Device = None,
    precision: Precision = "float32",
    allow_import: AllowImport = None,
) -> None:
    """Find the objects in your own scans, and describe each."""
    from pvcap import predict
    from pvcap.io.scans.hints import ScanHints

    hints = ScanHints.parse(up, units, room_height, columns)
    import_allowed(allow_import)
    options = OutputOptions(outputs or [], window, json, num_views=len(scans))
    photo_use = _photo_use(photos, device, image_text_model=image_text_model)
    answer = partial(predict.caption, photo_use=photo_use, min_score=min_score, checked=checked)
    report_on_scans(model_task(answer, hints, checkpoint, device, precision), scans, options)


def ground(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="SCAN TEXT...",
            help=f"A scan, and then sentences, each in quotes. The scan is {_SCAN_FORMATS}",
        ),
    ],
    checkpoint: CheckpointOption = None,
    boxes: Annotated[
        Path | None,
        typer.Option(help="Any detector's boxes, as .json or .csv. SCAN is then optional."),
    ] = None,
    outputs: OutputFiles = None,
    window: Window = False,
    up: Up = None,
    units: Units = None,
    room_height: RoomHeight = None,
    columns: Columns = None,
    top: Annotated[int, typer.Option(min=1, help="How many boxes for each sentence.")] = 5,
    all_matches: Annotated[
        bool, typer.Option("--all", help="Give every object that a sentence fits, and no others.")
    ] = False,
    min_score: MinScore = None,
    checked: Checked = True,
    photos: Annotated[
        bool | None,
        typer.Option(
            "--photos/--no-photos",
            help="Search the scan's photos or texture for words that the detector cannot answer. "
            "It downloads models of 2.1 GB.  [default: if it can]",
        ),
    ] = None,
    image_text_model: ImageTextModel = None,
    region_model: Annotated[
        str | None,
        typer.Option(help="For photos: an OWL-ViT model's Hugging Face id, or its folder."),
    ] = None,
    json: Json = False,
    device: Device = None,
    precision: Precision = "float32",
    allow_import: AllowImport = None,
) -> None:
    """Find the object in your own scan that a sentence means."""
    from pvcap import predict
    from pvcap.io.scans.hints import ScanHints

    hints = ScanHints.parse(up, units, room_height, columns)
    has_scan = boxes is None or _names_a_file(arguments[0])
    texts = arguments[1:] if has_scan else arguments
    if not texts:
        raise PvcapError(f'Give a sentence after the scan: pvcap ground {arguments[0]} "the chair"')
    options = OutputOptions(outputs or [], window, json, num_views=len(texts))
    limit = None if all_matches else top
    if boxes or not checked:
        if photos:
            raise PvcapError("--photos goes with neither --boxes nor --unchecked.")
        photos = False
    photo_use = _photo_use(
        photos, device, image_text_model=image_text_model, region_model=region_model
    )
    if boxes is None:
        import_allowed(allow_import)
        answer = partial(
            predict.ground,
            texts=texts,
            photo_use=photo_use,
            top=limit,
            min_score=min_score,
            checked=checked,
        )
        report_on_scans(
            model_task(answer, hints, checkpoint, device, precision), [Path(arguments[0])], options
        )
        return
    if checkpoint or not checked or min_score is not None:
        raise PvcapError("--boxes uses no model, so no --checkpoint, --unchecked or --min-score.")
    if not has_scan and (options.picture_files or window):
        raise PvcapError("A picture needs points. Name the scan before the sentences.")
    task = _boxes_task(boxes, has_scan, hints, texts, limit)
    report_on_scans(task, [Path(arguments[0]) if has_scan else boxes], options)


def _photo_use(photos: bool | None, device: str | None, **models: str | None) -> "PhotoUse | None":
    """From `--photos`, which is None if they are optional, and the `models` that were named."""
    from pvcap.predict import PhotoUse

    named = {option: model for option, model in models.items() if model}
    if photos is False and named:
        raise PvcapError(f"--{min(named).replace('_', '-')} has no effect without --photos.")
    if photos is False:
        return None
    return PhotoUse(bool(photos or named), named | ({"device": device} if device else {}))


def _names_a_file(argument: str) -> bool:
    """A missing `room.ply` should be an error, and not a sentence."""
    looks_like_path = re.search(r"\.[a-z]{3,6}$|/\S*$", argument, re.IGNORECASE)
    return bool(looks_like_path) or (" " not in argument and Path(argument[:200]).exists())


def _boxes_task(
    path: Path, has_scan: bool, hints: "ScanHints", texts: list[str], top: int | None
) -> ScanTask:
    from pvcap import predict
    from pvcap.io.box_file import read_box_file

    box_file = read_box_file(path)
    return ScanTask(
        read=partial(predict.read_frame_of_boxes, box_file, hints, has_scan),
        load_model=lambda: box_file,
        answer=partial(predict.ground_boxes, texts=texts, top=top),
        source=str(path),
    )
