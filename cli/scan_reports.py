"""What `caption` and `ground` share: reading each scan, and printing and writing the answers."""

import io
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from pvcap import PvcapError, load, weights
from pvcap.weights.hub import HubCheckpoint

from .app import RUNS_FOLDER
from .scan_tables import print_tables

if TYPE_CHECKING:
    from pvcap.io.scans.hints import ScanHints
    from pvcap.io.scans.reader import ScanFile
    from pvcap.model import Network
    from pvcap.predict import ScanReport
    from pvcap.viz import View

Record = dict[str, Any]

_SUFFIXES = (".json", ".html", ".png", ".csv", ".ply", ".glb")


class OutputOptions(NamedTuple):
    """Where the answers go."""

    files: Sequence[Path]
    """Each a file of one of the formats, or a folder for PLY files."""
    window: bool
    """Whether to open a window."""
    json: bool
    """Whether to print JSON in place of tables."""
    num_views: int
    """How many views a page or a picture will have."""

    @property
    def picture_files(self) -> list[Path]:
        """The files that show views."""
        return self.files_ending_in(".html", ".png")

    def files_ending_in(self, *suffixes: str) -> list[Path]:
        """The files that have one of these lower-case `suffixes`."""
        return [path for path in self.files if path.suffix.lower() in suffixes]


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
    precision: str,
) -> ScanTask:
    """The task of reading scans by their `hints` and calling `answer`.

    The model is `checkpoint` on `device`, in `precision`. By default it is the user's latest run,
    or else `indoor`.
    """
    from pvcap.io.scans.reader import open_scan

    checkpoint = checkpoint or _default_checkpoint()
    _announce(checkpoint)
    return ScanTask(
        read=lambda path: open_scan(path, hints),
        load_model=cache(lambda: load(checkpoint, device, precision)),
        answer=answer,
        source=on_hub.address if (on_hub := HubCheckpoint.parse(checkpoint)) else str(checkpoint),
    )


def report_on_scans(task: ScanTask, paths: Sequence[Path], options: OutputOptions) -> None:
    """Do a `task` for each of `paths`, and send the answers where `options` say.

    A bad file is named, the others go on, and the exit status is then 1.
    """
    from pvcap import viz
    from pvcap.io.results.records import to_json
    from pvcap.viz.viewer import MADE_BY, max_points_per_scene

    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    files_of_scan = _check_outputs(options, paths)
    needs_views = options.picture_files or options.window
    max_view_points = max_points_per_scene(len(paths)) if needs_views else 0
    # With files to write, printing waits until afterwards, so that a closed pipe cannot lose them.
    prints_at_once = not options.json and not options.files

    records: list[Record] = []
    views: list[View] = []
    written: list[Path] = []
    for path, own_files in zip(paths, files_of_scan, strict=True):
        try:
            scan = task.read(path)
        except PvcapError as error:
            records.append(_failure(path, error))
            continue
        model = task.load_model()
        try:
            report = task.answer(model, scan, max_view_points)
            written += [_write_scan_file(report, file) for file in own_files]
        except PvcapError as error:
            records.append(_failure(path, error))
            continue
        records.append(report.record)
        views += report.views
        if prints_at_once:
            print_tables(report.record)

    content = {"about": MADE_BY, "checkpoint": task.source, "scans": records}
    answered = [record for record in records if "error" not in record]
    if answered:
        written += _write_files(options, content, views)
    if options.json:
        print(to_json(content))
    elif not prints_at_once:
        for record in answered:
            print_tables(record)
    for path in written:
        print(f"Wrote {path}", file=sys.stderr if options.json else sys.stdout)
    if options.window and views:
        viz.window(views)

    sentences = [sentence for record in answered for sentence in record.get("sentences", ())]
    if any("error" in record for record in [*records, *sentences]):
        if len(paths) > 1:
            print(f"{len(paths) - len(answered)} of {len(paths)} scans failed.", file=sys.stderr)
        raise typer.Exit(1)


def _check_outputs(options: OutputOptions, scans: Sequence[Path]) -> list[list[Path]]:
    """Refuse bad outputs before any work is done, and list the files that each scan has alone."""
    from pvcap.io.results.paths import check_replaceable, is_per_scan, paths_for_scans
    from pvcap.viz.files import check_output_path
    from pvcap.viz.window import require_window

    files_of_scan: list[list[Path]] = [[] for _ in scans]
    for output in options.files:
        if is_per_scan(output):
            for own_files, path in zip(files_of_scan, paths_for_scans(output, scans), strict=True):
                check_replaceable(path)
                own_files.append(path)
        elif output.suffix.lower() == ".csv":
            check_replaceable(output)
        else:
            check_output_path(output, options.num_views, _SUFFIXES)
    if options.window:
        require_window()
    return files_of_scan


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


def _write_scan_file(report: "ScanReport", path: Path) -> Path:
    from pvcap.io.results.named_boxes import encode_boxes
    from pvcap.io.results.paths import check_replaceable
    from pvcap.runtime.files import write_atomically

    check_replaceable(path)  # again: it may have been corrected while earlier scans were read
    if path.suffix.lower() == ".glb":
        write_atomically(path, encode_boxes(report.record))
    elif report.write_points is None:
        raise PvcapError(f"{path}: labelled points need a model's masks, so leave out --boxes.")
    else:
        report.write_points(path)
    return path


def _write_files(options: OutputOptions, content: Record, views: Sequence["View"]) -> list[Path]:
    """Pictures go last, so that the rest is saved even if one fails."""
    from pvcap import viz
    from pvcap.io.results.records import to_json
    from pvcap.io.results.table import encode_table
    from pvcap.runtime.files import write_atomically

    json_files = options.files_ending_in(".json")
    for path in json_files:
        write_atomically(path, f"{to_json(content)}\n".encode())
    csv_files = options.files_ending_in(".csv")
    for path in csv_files:
        write_atomically(
            path, encode_table([scan for scan in content["scans"] if "error" not in scan])
        )
    for path in options.picture_files:
        viz.save(views, path)
    return json_files + csv_files + options.picture_files
