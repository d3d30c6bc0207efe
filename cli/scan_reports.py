"""What `caption` and `ground` share: reading each scan, and printing and writing the answers."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from pvcap import PvcapError, load, weights
from pvcap.errors import pluralise
from pvcap.weights.hub import HubCheckpoint

from .app import RUNS_FOLDER
from .output import as_json, print_json

if TYPE_CHECKING:
    from pvcap.io.scans.hints import ScanHints
    from pvcap.model import Network
    from pvcap.predict import ScanFile, ScanReport
    from pvcap.viz import View

Record = dict[str, Any]


class OutputOptions(NamedTuple):
    """Where the answers go."""

    files: Sequence[Path]
    """Each a `.json`, `.html` or `.png`."""
    window: bool
    """Whether to open a window."""
    json: bool
    """Whether to print JSON in place of tables."""
    num_views: int
    """How many views a page or a picture will have."""

    @property
    def picture_files(self) -> list[Path]:
        """The files that show views."""
        return [path for path in self.files if path.suffix.lower() != ".json"]


class ScanTask(NamedTuple):
    """What a command does with each of its files."""

    read: Callable[[Path], "ScanFile"]
    """Reads one. An error here or in `answer` spoils only that file."""
    load_model: Callable[[], Any]
    """Called once a file has been read, so that a bad one does not wait for torch."""
    answer: Callable[[Any, "ScanFile", int], "ScanReport"]
    """From the model, a scan and the most points that a view may have, to the answers."""
    source: str
    """The checkpoint or the file of boxes that the answers come from."""


def model_task(
    answer: Callable[["Network", "ScanFile", int], "ScanReport"],
    hints: "ScanHints",
    checkpoint: Path | None,
    device: str | None,
) -> ScanTask:
    """The task of reading scans by their `hints` and calling `answer`.

    The model is `checkpoint` on `device`: by default the user's latest run, or else `indoor`.
    """
    from pvcap.io.scans.reader import read_scan_with_notes
    from pvcap.predict import ScanFile

    checkpoint = checkpoint or _default_checkpoint()
    _announce(checkpoint)
    return ScanTask(
        read=lambda path: ScanFile(path, *read_scan_with_notes(path, hints)),
        load_model=cache(lambda: load(checkpoint, device)),
        answer=answer,
        source=on_hub.address if (on_hub := HubCheckpoint.parse(checkpoint)) else str(checkpoint),
    )


def report_on_scans(task: ScanTask, paths: Sequence[Path], options: OutputOptions) -> None:
    """Do a `task` for each of `paths`, and send the answers where `options` say.

    A bad file is named, the others go on, and the exit status is then 1.
    """
    from pvcap import viz
    from pvcap.viz.viewer import MADE_BY, max_points_per_scene

    _check_outputs(options)
    needs_views = options.picture_files or options.window
    max_view_points = max_points_per_scene(len(paths)) if needs_views else 0
    # With files to write, printing waits until afterwards, so that a closed pipe cannot lose them.
    prints_at_once = not options.json and not options.files

    records: list[Record] = []
    views: list[View] = []
    for path in paths:
        try:
            scan = task.read(path)
        except PvcapError as error:
            records.append(_failure(path, error))
            continue
        model = task.load_model()
        try:
            report = task.answer(model, scan, max_view_points)
        except PvcapError as error:
            records.append(_failure(path, error))
            continue
        records.append(report.record)
        views += report.views
        if prints_at_once:
            _print_tables(report.record)

    content = {"about": MADE_BY, "checkpoint": task.source, "scans": records}
    answered = [record for record in records if "error" not in record]
    written = _write_files(options, content, views) if answered else []
    if options.json:
        print_json(content)
    elif not prints_at_once:
        for record in answered:
            _print_tables(record)
    for path in written:
        print(f"Wrote {path}", file=sys.stderr if options.json else sys.stdout)
    if options.window and views:
        viz.window(views)

    sentences = [sentence for record in answered for sentence in record.get("sentences", ())]
    if any("error" in record for record in [*records, *sentences]):
        if len(paths) > 1:
            print(f"{len(paths) - len(answered)} of {len(paths)} scans failed.", file=sys.stderr)
        raise typer.Exit(1)


def _check_outputs(options: OutputOptions) -> None:
    from pvcap.viz.files import check_output_path
    from pvcap.viz.window import require_window

    for path in options.files:
        check_output_path(path, options.num_views, (".json", ".html", ".png"))
    if options.window:
        require_window()


def _default_checkpoint() -> Path:
    """The user's latest run, or else the included model. The demo's run does not count."""
    models = [
        path for path in RUNS_FOLDER.glob("*/model.safetensors") if path.parent.name != "demo"
    ]
    return max(models, key=lambda path: path.stat().st_mtime, default=Path(weights.NAME))


def _announce(checkpoint: Path) -> None:
    name = weights.describe(checkpoint)
    if name == weights.NAME:
        name = f"the included model, {name}"
    print(f"Using {name}.", file=sys.stderr)


def _failure(path: Path, error: PvcapError) -> Record:
    print(f"Error: {error}", file=sys.stderr)
    return {"file": str(path), "error": str(error)}


def _write_files(options: OutputOptions, content: Record, views: Sequence["View"]) -> list[Path]:
    """JSON goes first, so that it is saved even if a picture fails."""
    from pvcap import viz
    from pvcap.runtime.files import write_atomically

    json_files = [path for path in options.files if path not in options.picture_files]
    for path in json_files:
        write_atomically(path, f"{as_json(content)}\n".encode())
    for path in options.picture_files:
        viz.save(views, path)
    return json_files + options.picture_files


def _print_tables(record: Record) -> None:
    from pvcap.metrics.tables import format_rows

    metres_per_unit = math.hypot(*record["transform"][0][:3])
    decimals = max(round(2 + math.log10(metres_per_unit)), 0)  # to the centimetre
    print(f"{record['file']}: {' '.join(record['assumed'])}")
    for answer in record.get("sentences", [record]):
        if "error" in answer:
            print(f"Error: {answer['error']}", file=sys.stderr)
            continue
        objects = answer["objects"]
        if "text" not in answer:
            print(f"Found {pluralise(len(objects), 'object')}.")
        elif answer["reason"]:
            guesses = " These are only guesses:" if objects else ""
            print(f'"{answer["text"]}": nothing fits. {answer["reason"]}{guesses}')
        else:
            print(f'"{answer["text"]}"')
        shows_fits = any(entry.get("fits") for entry in objects)
        rows = [_table_row(entry, decimals, shows_fits) for entry in objects]
        print(format_rows(rows, "table") + "\n" if rows else "", flush=True)


def _table_row(entry: Record, decimals: int, shows_fits: bool) -> Record:
    row = {"#": entry["id"], "class": entry["class"], "score": entry["score"]}
    if shows_fits:
        row["fits"] = "yes" if entry["fits"] else "no"
    for key in ("centre", "size"):
        row[key] = " ".join(f"{length:.{decimals}f}" for length in entry[key])
    if entry.get("caption"):
        row["caption"] = entry["caption"]
    return row
