"""Many simulated scans: as a raw ScanNet folder with ScanRefer's files, or as a database."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import orjson
import xxhash

from pvcap.db import Store, build_database
from pvcap.db.manifest import read_header
from pvcap.db.storage import storage_at
from pvcap.errors import PvcapError
from pvcap.io.datasets import scannet
from pvcap.io.datasets.folder import GENERATED, GENERATED_NOTE
from pvcap.label_names import INDOOR, NYU40
from pvcap.runtime.parallel import run_tasks
from pvcap.synth.furniture.files import pack_models
from pvcap.synth.scannet_files import SUFFIXES, write_scan
from pvcap.synth.simulation import Recipe, scan_name, simulate_scene

MAX_SCENES = 10_000

_WORTH_A_PROCESS = 12  # rooms
_MOST_HELD_OUT = 100  # in a database


def write_dataset(
    folder: str | PathLike[str],
    scenes: int = 40,
    seed: int = 0,
    *,
    spacing: float = 0.025,
    unusual: bool = False,
    furniture: str | PathLike[str] | None = None,
    workers: int | None = None,
) -> None:
    """Simulate scans, and write them in ScanNet's and ScanRefer's formats.

    Args:
        folder: Rooms that were generated there before are replaced. A folder that holds anything
            else is refused.
        scenes: How many. Every fifth is for validation.
        seed: A room depends on this, its number and the three settings below alone.
        spacing: Metres between vertices, roughly. Flat surfaces have fewer.
        unusual: Put any furniture anywhere, unlike people.
        furniture: A folder of furniture to use beside our own.
        workers: Processes. By default all cores.
    """
    root, names = Path(folder), list(map(scan_name, range(min(scenes, MAX_SCENES))))
    with _recipe(scenes, seed, spacing, unusual, furniture, workers) as recipe:
        _clear(root)
        _write_marker(root, names, finished=False)
        tasks = [(root.resolve() / "scans", recipe, index) for index in range(scenes)]
        records = list(run_tasks(write_scan, tasks, "Generating rooms", workers, _WORTH_A_PROCESS))

    labels = {name: name for name in ("wall", "floor", "ceiling")} | INDOOR
    rows = [
        f"{number}\t{name}\t{NYU40.index(label)}\t{label}\n"
        for number, (name, label) in enumerate(labels.items(), 1)
    ]
    (root / scannet.LABEL_MAP).write_text("id\traw_category\tnyu40id\tnyu40class\n" + "".join(rows))
    for split in ("train", "val"):
        chosen = [index for index in range(scenes) if (index % 5 == 4) == (split == "val")]
        (root / f"scannetv2_{split}.txt").write_text("".join(f"{names[i]}\n" for i in chosen))
        sentences = [record for index in chosen for record in records[index]]
        (root / f"ScanRefer_filtered_{split}.json").write_bytes(orjson.dumps(sentences))
    _write_marker(root, names, finished=True)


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

    It has the label set `indoor`, and no normals. Every fifth room is for validation, until there
    are 100 of those. The other arguments are `write_dataset`'s.
    """
    if Path(path).exists() and "manifest" in read_header(storage_at(path)):
        raise PvcapError(f"{path}: holds a store already. Name a new one, or delete that first.")
    with _recipe(scenes, seed, spacing, unusual, furniture, workers) as recipe:
        held_out = range(4, 5 * _MOST_HELD_OUT, 5)
        tasks = [(recipe, k, "val" if k in held_out else "train") for k in range(scenes)]
        simulated = run_tasks(simulate_scene, tasks, "Generating rooms", workers, _WORTH_A_PROCESS)
        return build_database(simulated, path, hold_out=0, notes=[GENERATED_NOTE])


@contextmanager
def _recipe(
    scenes: int,
    seed: int,
    spacing: float,
    unusual: bool,
    furniture: str | PathLike[str] | None,
    workers: int | None,
) -> Iterator[Recipe]:
    if not 0 < scenes <= MAX_SCENES:
        raise PvcapError(f"The number of scenes must be 1 to {MAX_SCENES:,}, not {scenes:,}.")
    if not 0.01 <= spacing <= 0.2:
        raise PvcapError(f"The spacing must be 0.01 to 0.2 metres, not {spacing}.")
    with tempfile.TemporaryDirectory() as scratch:
        models = None if furniture is None else pack_models(Path(furniture), Path(scratch), workers)
        yield Recipe(seed, spacing, unusual, models)


def _write_marker(root: Path, names: list[str], finished: bool) -> None:
    """Say that the rooms are generated, and list every file that a later run may replace.

    Real scans have the same names, so finished files are listed with their checksums.
    """
    files = [scannet.LABEL_MAP]
    for split in ("train", "val"):
        files += [f"scannetv2_{split}.txt", f"ScanRefer_filtered_{split}.json"]
    files += [f"scans/{name}/{name}{suffix}" for name in names for suffix in SUFFIXES]
    lines = [_signed(root, file) for file in files] if finished else files
    heading = "`pvcap synth` generated these rooms and sentences. They are not ScanNet's."
    (root / GENERATED).write_text("\n".join([heading, "", *lines, ""]))


def _signed(root: Path, file: str) -> str:
    return f"{file} {xxhash.xxh3_64_hexdigest((root / file).read_bytes())}"


def _clear(root: Path) -> None:
    marker = root / GENERATED
    lines = set(marker.read_text().splitlines() if marker.is_file() else ())
    listed = {line.partition(" ")[0] for line in lines}
    for path in root.rglob("*"):
        file = path.relative_to(root).as_posix()
        if path == marker or file in lines or (path.is_dir() and not path.is_symlink()):
            continue
        if file not in listed or _signed(root, file) not in lines:
            raise PvcapError(f"{root}: holds {path}, which pvcap did not make. Use a new folder.")
    shutil.rmtree(root / "scans", ignore_errors=True)
    root.mkdir(parents=True, exist_ok=True)
