"""Many simulated scans: as a raw ScanNet folder with ScanRefer's files, or as a database.

A generated folder holds a marker file, which lists the files that were generated, so that a later
run replaces those and nothing else.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import orjson
import xxhash

from pvcap.db import Store
from pvcap.db.generated import generate_database
from pvcap.db.manifest import read_header
from pvcap.db.storage import storage_at
from pvcap.errors import PvcapError
from pvcap.io.datasets import scannet
from pvcap.io.datasets.folder import GENERATED_MARKER_FILE
from pvcap.io.limits import MAX_FUSED_FRAMES
from pvcap.io.rgbd.scannet_writer import frame_file_names
from pvcap.label_names import INDOOR, NYU40
from pvcap.labels import LABEL_SETS
from pvcap.runtime.parallel import run_tasks
from pvcap.synth.furniture.model_files import pack_models
from pvcap.synth.room import STRUCTURE_NAMES
from pvcap.synth.scannet_files import SCAN_FILE_SUFFIXES, write_scan
from pvcap.synth.simulation import SimulationSettings, scan_name, simulate_scene

MAX_SCENES = 10_000
"""The most scans in a dataset, since ScanNet's names have four digits."""

_MIN_SCENES_PER_PROCESS = 12
_VALIDATION_INDICES = range(4, MAX_SCENES, 5)  # every fifth scan
_MAX_DATABASE_VALIDATION_SCENES = 100
_SPLITS = ("train", "val")


def write_dataset(
    folder: str | PathLike[str],
    scenes: int = 40,
    seed: int = 0,
    *,
    spacing: float = 0.025,
    unusual: bool = False,
    furniture: str | PathLike[str] | None = None,
    frames: int = 0,
    workers: int | None = None,
) -> None:
    """Simulate scans, and write them in ScanNet's and ScanRefer's formats.

    Args:
        folder: Where to write. Scans that were generated there before are replaced.
        scenes: The number of scans, up to 10,000. Every fifth is for validation.
        seed: A scan depends only on this, its index, `spacing`, `unusual` and `furniture`.
        spacing: The rough distance between vertices, in metres. Flat surfaces get fewer.
        unusual: Whether to put any furniture anywhere, unlike people.
        furniture: A folder of furniture models to use beside the procedural ones.
        frames: How many posed RGB-D frames to put in each scan's folder, up to 2,000, as ScanNet
            exports them. A scan with frames is not bent by drift, so that its mesh fits them.
        workers: The number of processes. By default, one for each core.

    Raises:
        PvcapError: If the folder holds a file that pvcap did not make, a setting is out of range,
            or the furniture cannot be read.
    """
    if not 0 <= frames <= MAX_FUSED_FRAMES:
        raise PvcapError(f"The number of frames must be 0 to {MAX_FUSED_FRAMES:,}, not {frames:,}.")
    root = Path(folder)
    names = [scan_name(index) for index in range(min(scenes, MAX_SCENES))]
    with _simulation_settings(scenes, seed, spacing, unusual, furniture, workers) as settings:
        _clear_generated_files(root)
        _write_marker(root, names, frames, finished=False)
        settings = settings._replace(frames=frames)
        tasks = [(root.resolve() / "scans", settings, index) for index in range(scenes)]
        records_by_scan = list(
            run_tasks(write_scan, tasks, "Generating rooms", workers, _MIN_SCENES_PER_PROCESS)
        )

    _write_label_map(root)
    for split in _SPLITS:
        indices = [k for k in range(scenes) if _split_of(k, _VALIDATION_INDICES) == split]
        (root / f"scannetv2_{split}.txt").write_text("".join(f"{names[k]}\n" for k in indices))
        sentences = [record for k in indices for record in records_by_scan[k]]
        (root / f"ScanRefer_filtered_{split}.json").write_bytes(orjson.dumps(sentences))
    _write_marker(root, names, frames, finished=True)


def write_database(
    path: str | PathLike[str],
    scenes: int = 40,
    seed: int = 0,
    *,
    spacing: float = 0.025,
    unusual: bool = False,
    furniture: str | PathLike[str] | None = None,
    workers: int | None = None,
) -> Store:
    """Simulate the same scans as `write_dataset`, straight into a new database.

    The database has the label set `indoor`, and no normals.

    Args:
        path: Where to create the database.
        scenes: The number of scans, up to 10,000. Every fifth is for validation, until there are
            100 of those.
        seed: A scan depends only on this, its index, `spacing`, `unusual` and `furniture`.
        spacing: The rough distance between vertices, in metres. Flat surfaces get fewer.
        unusual: Whether to put any furniture anywhere, unlike people.
        furniture: A folder of furniture models to use beside the procedural ones.
        workers: The number of processes. By default, one for each core.

    Returns:
        The open database.

    Raises:
        PvcapError: If the path holds a database already, a setting is out of range, or the
            furniture cannot be read.
    """
    if Path(path).exists() and "manifest" in read_header(storage_at(path)):
        raise PvcapError(f"{path}: holds a store already. Name a new one, or delete that first.")
    with _simulation_settings(scenes, seed, spacing, unusual, furniture, workers) as settings:
        validation_indices = _VALIDATION_INDICES[:_MAX_DATABASE_VALIDATION_SCENES]
        tasks = [(settings, k, _split_of(k, validation_indices)) for k in range(scenes)]
        return generate_database(simulate_scene, tasks, LABEL_SETS["indoor"], path, workers)


@contextmanager
def _simulation_settings(
    scenes: int,
    seed: int,
    spacing: float,
    unusual: bool,
    furniture: str | PathLike[str] | None,
    workers: int | None,
) -> Iterator[SimulationSettings]:
    """Check the settings, and pack the furniture into a file that lasts as long as the context."""
    if not 0 < scenes <= MAX_SCENES:
        raise PvcapError(f"The number of scenes must be 1 to {MAX_SCENES:,}, not {scenes:,}.")
    if not 0.01 <= spacing <= 0.2:
        raise PvcapError(f"The spacing must be 0.01 to 0.2 metres, not {spacing}.")
    with tempfile.TemporaryDirectory() as scratch:
        models = None if furniture is None else pack_models(Path(furniture), Path(scratch), workers)
        yield SimulationSettings(seed, spacing, unusual, models)


def _split_of(index: int, validation_indices: range) -> str:
    return "val" if index in validation_indices else "train"


def _write_label_map(root: Path) -> None:
    """Write ScanNet's table from raw category names to NYU40 classes."""
    # From each of the simulator's class names to its NYU40 class.
    nyu40_labels = {name: name for name in STRUCTURE_NAMES} | INDOOR
    lines = ["id\traw_category\tnyu40id\tnyu40class\n"]
    for number, (name, label) in enumerate(nyu40_labels.items(), 1):
        lines.append(f"{number}\t{name}\t{NYU40.index(label)}\t{label}\n")
    (root / scannet.LABEL_MAP).write_text("".join(lines))


def _write_marker(root: Path, names: list[str], frames: int, finished: bool) -> None:
    """Say that the rooms are generated, and list every file that a later run may replace.

    Real scans have the same names, so finished files are listed with their checksums.
    """
    files = [scannet.LABEL_MAP]
    for split in _SPLITS:
        files += [f"scannetv2_{split}.txt", f"ScanRefer_filtered_{split}.json"]
    files += [f"scans/{name}/{name}{suffix}" for name in names for suffix in SCAN_FILE_SUFFIXES]
    files += [f"scans/{name}/{file}" for name in names for file in frame_file_names(frames)]
    lines = [_with_checksum(root, file) for file in files] if finished else files
    heading = "`pvcap synth` generated these rooms and sentences. They are not ScanNet's."
    (root / GENERATED_MARKER_FILE).write_text("\n".join([heading, "", *lines, ""]))


def _with_checksum(root: Path, file: str) -> str:
    return f"{file} {xxhash.xxh3_64_hexdigest((root / file).read_bytes())}"


def _clear_generated_files(root: Path) -> None:
    """Remove an earlier run's scans, after checking that the marker lists every file in `root`."""
    marker = root / GENERATED_MARKER_FILE
    marker_lines = set(marker.read_text().splitlines() if marker.is_file() else ())
    listed_files = {line.partition(" ")[0] for line in marker_lines}
    for path in root.rglob("*"):
        file = path.relative_to(root).as_posix()
        is_folder = path.is_dir() and not path.is_symlink()
        is_from_unfinished_run = file in marker_lines  # listed with no checksum
        if path == marker or is_folder or is_from_unfinished_run:
            continue
        if file not in listed_files or _with_checksum(root, file) not in marker_lines:
            raise PvcapError(f"{root}: holds {path}, which pvcap did not make. Use a new folder.")
    shutil.rmtree(root / "scans", ignore_errors=True)
    root.mkdir(parents=True, exist_ok=True)
