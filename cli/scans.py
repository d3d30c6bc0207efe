"""pvcap caption and pvcap ground."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pvcap import PvcapError, load, weights
from pvcap.errors import pluralise

from .app import RUNS, Device, Json, Units, Up, Window
from .output import as_json, print_json

if TYPE_CHECKING:
    from pvcap.io.scans.hints import Hints
    from pvcap.model import Network
    from pvcap.predict import Answer, Scan

_FORMATS = "PLY, OBJ, GLB, OFF, XYZ, PCD, LAS, LAZ, .npy, or a ScanNet scan's folder."
Checkpoint = Annotated[
    Path | None,
    typer.Option(
        help="A .safetensors file, a run's folder, or indoor for the included model.  "
        f"[default: your latest run in {RUNS}, or else indoor]"
    ),
]
Outputs = Annotated[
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
    scans: Annotated[list[Path], typer.Argument(metavar="SCAN...", help=_FORMATS)],
    checkpoint: Checkpoint = None,
    outputs: Outputs = None,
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
) -> None:
    """Find the objects in your own scans, and describe each."""
    from pvcap import predict as ask
    from pvcap.io.scans.hints import Hints

    hints = Hints.parse(up, units, room_height, columns)

    def answer(model: "Network", scan: "Scan", points: int) -> "Answer":
        return ask.caption(model, scan, min_score, points)

    _run(answer, scans, len(scans), checkpoint, outputs or [], window, hints, json, device)


def ground(
    scan: Annotated[Path, typer.Argument(metavar="SCAN", help=_FORMATS)],
    texts: Annotated[
        list[str], typer.Argument(metavar="TEXT...", help="One or more sentences, each in quotes.")
    ],
    checkpoint: Checkpoint = None,
    outputs: Outputs = None,
    window: Window = False,
    up: Up = None,
    units: Units = None,
    room_height: RoomHeight = None,
    columns: Columns = None,
    top: Annotated[int, typer.Option(min=1, help="How many boxes for each sentence.")] = 5,
    json: Json = False,
    device: Device = None,
) -> None:
    """Find the object in your own scan that a sentence means."""
    from pvcap import predict as ask
    from pvcap.io.scans.hints import Hints

    hints = Hints.parse(up, units, room_height, columns)

    def answer(model: "Network", scan: "Scan", points: int) -> "Answer":
        return ask.ground(model, scan, texts, top, points)

    _run(answer, [scan], len(texts), checkpoint, outputs or [], window, hints, json, device)


def _run(
    answer: Callable[["Network", "Scan", int], "Answer"],
    paths: Sequence[Path],
    expected: int,
    checkpoint: Path | None,
    outputs: Sequence[Path],
    window: bool,
    hints: "Hints",
    json: bool,
    device: str | None,
) -> None:
    from pvcap import viz
    from pvcap.io.scans import open_scan
    from pvcap.predict import Scan
    from pvcap.runtime.files import write_atomically
    from pvcap.viz.files import check_output
    from pvcap.viz.viewer import MADE_BY, points_for_each
    from pvcap.viz.window import require_window

    for output in outputs:
        check_output(output, expected, (".json", ".html", ".png"))
    if window:
        require_window()
    checkpoint = checkpoint or _default_checkpoint()
    is_included = (file := weights.locate(checkpoint)) == weights.PATH
    print(
        f"Using {f'the included model, {weights.NAME}' if is_included else file}.", file=sys.stderr
    )
    model = cache(lambda: load(checkpoint, device))  # a bad file should not wait for torch
    pictures = [output for output in outputs if output.suffix.lower() != ".json"]
    points = points_for_each(len(paths)) if pictures or window else 0

    records, views = list[dict[str, Any]](), []
    for path in paths:
        loading = False
        try:
            scan = Scan(path, *open_scan(path, hints))
            loading = True
            network, loading = model(), False
            record, own = answer(network, scan, points)
        except PvcapError as error:
            if loading:
                raise
            print(f"Error: {error}", file=sys.stderr)
            records.append({"file": str(path), "error": str(error)})
            continue
        records.append(record)
        views += own
        if not json and not outputs:  # else after the files, which a closed pipe must not lose
            _print(record)

    content, failed = (
        {"about": MADE_BY, "checkpoint": str(checkpoint), "scans": records},
        _failed(records),
    )
    written = sorted(outputs, key=pictures.__contains__) if failed < len(paths) else []
    for output in written:
        if output in pictures:
            viz.save(views, output)
        else:
            write_atomically(output, f"{as_json(content)}\n".encode())
    if json:
        print_json(content)
    elif outputs:
        for record in records:
            if "error" not in record:
                _print(record)
    for output in written:
        print(f"Wrote {output}", file=sys.stderr if json else sys.stdout)
    if window and views:
        viz.window(views)
    if failed or any(_failed(record.get("sentences", ())) for record in records):
        if len(paths) > 1:
            print(f"{failed} of {len(paths)} scans failed.", file=sys.stderr)
        raise typer.Exit(1)


def _failed(records: Sequence[dict[str, Any]]) -> int:
    return sum("error" in record for record in records)


def _default_checkpoint() -> Path:
    """The user's latest run, or else the included model. The demo's run does not count."""
    found = [path for path in RUNS.glob("*/model.safetensors") if path.parent.name != "demo"]
    return max(found, key=lambda path: path.stat().st_mtime, default=Path(weights.NAME))


def _print(record: dict[str, Any]) -> None:
    """Places are given to the centimetre, in the file's units."""
    from pvcap.metrics import tables

    digits = max(round(2 + math.log10(math.hypot(*record["transform"][0][:3]))), 0)
    print(f"{record['file']}: {' '.join(record['assumed'])}")
    for part in record.get("sentences", [record]):
        if "error" in part:
            print(f"Error: {part['error']}", file=sys.stderr)
            continue
        rows = [
            {"#": number, "class": own["class"], "score": own["score"]}
            | {key: " ".join(f"{x:.{digits}f}" for x in own[key]) for key in ("centre", "size")}
            | ({"caption": own["caption"]} if own.get("caption") else {})
            for number, own in enumerate(part["objects"], 1)
        ]
        print(f'"{part["text"]}"' if "text" in part else f"Found {pluralise(len(rows), 'object')}.")
        print(tables.rows(rows, "table") + "\n" if rows else "", flush=True)
