"""A store's scenes as the files that other programs read."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

from pvcap.db.storage import is_url
from pvcap.db.store import Store
from pvcap.db.zarr_export import export_zarr_group
from pvcap.errors import PvcapError, pluralise, reading
from pvcap.io.datasets import classes, labelled_ply, pointcept, votenet_export
from pvcap.label_names import NYU40
from pvcap.runtime.files import digest, file_digest, remove_drafts, write_atomically
from pvcap.runtime.parallel import run_tasks
from pvcap.runtime.progress import log
from pvcap.scene import SPLITS, Scene

# The formats of a few `.npy` files per scene, one of which is a table of its boxes.
_ARRAY_FORMATS = {"votenet": votenet_export.VOTENET, "scanrefer": votenet_export.SCANREFER}
# By format, the function that gives the contents of a scene's files, by file name.
_SCENE_ENCODERS: dict[str, Callable[[Scene], dict[str, bytes]]] = {
    "pointcept": pointcept.encode_scene,
    "votenet": partial(votenet_export.encode_scene, array_format=votenet_export.VOTENET),
    "scanrefer": partial(votenet_export.encode_scene, array_format=votenet_export.SCANREFER),
    "ply": labelled_ply.encode_scene,
}
EXPORT_FORMATS = (*_SCENE_ENCODERS, "zarr")
"""The names of the formats that `export` writes."""

_SCENES_PER_TASK = 16
_TASKS_PER_WORKER = 16  # the fewest that repay starting a process


def export(
    store: Store,
    folder: str | PathLike[str],
    format: str,
    limit: int | None = None,
    workers: int | None = None,
) -> int:
    """Write a store's scenes in another program's format.

    No file is ever replaced. One that is there already must be the same, so an export can be run
    again after an interruption.

    Args:
        store: A database or a frame store.
        folder: The folder to write into. For `zarr`, it becomes the group, so it must be new
            or empty.
        format: `pointcept`, `votenet`, `scanrefer`, `ply` or `zarr`.
        limit: How many of the first scenes to write. By default all.
        workers: The number of processes. By default all cores, if the job gains from them. `zarr`
            is written by one process.

    Returns:
        The number of scenes in the export.

    Raises:
        PvcapError: If the format cannot hold these scenes, or a file is there with other contents.
    """
    if format not in EXPORT_FORMATS:
        raise PvcapError(f"There is no format '{format}'. Choose from {', '.join(EXPORT_FORMATS)}.")
    store.require_points()
    if is_url(folder):
        raise PvcapError(f"{folder}: an export goes to a folder, not to a URL")
    rows = range(len(store))[:limit]
    if format == "zarr":
        export_zarr_group(store, Path(folder).resolve(), len(rows))
    else:
        _export_scene_files(store, Path(folder).resolve(), format, rows, workers)
    return len(rows)


def _export_scene_files(
    store: Store, folder: Path, format: str, rows: range, workers: int | None
) -> None:
    """Write a format that has separate files for each scene."""
    if format in _ARRAY_FORMATS and not store.scene_table.aligned[rows].all():
        raise PvcapError(
            f"{store.path}: has unaligned scenes, which {format}'s loaders would take for aligned. "
            "Build from raw scans or aligned arrays, or export as pointcept or ply."
        )
    remove_drafts(folder)
    _write_class_list(store, folder, format)
    tasks = [
        (store, rows[first : first + _SCENES_PER_TASK], folder, format)
        for first in range(0, len(rows), _SCENES_PER_TASK)
    ]
    num_without_box = sum(run_tasks(_export_rows, tasks, "Exporting", workers, _TASKS_PER_WORKER))
    if num_without_box:
        log.warning(
            "The box files lack %s, since %s takes %d a scene. Their points and masks are kept.",
            pluralise(num_without_box, "object"),
            format,
            _ARRAY_FORMATS[format].max_boxes,
        )
    if format in _ARRAY_FORMATS:
        _write_split_lists(store, folder, rows)


def _write_class_list(store: Store, folder: Path, format: str) -> None:
    """Write the labels' names, unless they are NYU40's and the format implies NYU40."""
    path = folder / classes.CLASS_LIST_FILE
    if path.exists():
        if classes.read_class_list(path).labels != store.label_set.labels:
            raise PvcapError(f"{path}: has other labels than {store.path}. Export to a new folder.")
    elif format == "ply" or store.label_set.labels != NYU40:
        _write_new_files(folder, {path.name: classes.encode_class_list(store.label_set)})


def _write_split_lists(store: Store, folder: Path, rows: range) -> None:
    files = {}
    for split in SPLITS:
        names = [store.scene_table.name[row] for row in store.split(split) if row in rows]
        if names:
            stem = "frames" if store.manifest.kind == "frames" else f"scannetv2_{split}"
            files[f"{stem}.txt"] = "".join(f"{name}\n" for name in names).encode()
    _write_new_files(folder, files)


def _export_rows(store: Store, rows: range, folder: Path, format: str) -> int:
    """Write these scenes, and return how many of their objects the box files have no room for."""
    array_format = _ARRAY_FORMATS.get(format)
    num_without_box = 0
    for row in rows:
        scene = store[row]
        if array_format is not None:
            _, all_boxes = votenet_export.make_box_table(
                scene, array_format.with_ids, max_boxes=len(scene.objects)
            )
            num_without_box += max(len(all_boxes) - array_format.max_boxes, 0)
        _write_new_files(folder, _SCENE_ENCODERS[format](scene))
    return num_without_box


def _write_new_files(folder: Path, files: dict[str, bytes]) -> None:
    """Write those of `files` that are absent, unless any is there with other contents."""
    with reading(folder, "a folder"):
        existing = {name: file_digest(folder / name) for name in files}
        for name, data in files.items():
            if existing[name] not in (None, digest(data)):
                raise PvcapError(
                    f"{folder / name}: is there already, with other contents, and was kept. "
                    "Export to a new folder."
                )
        for name, data in files.items():
            if existing[name] is None:
                write_atomically(folder / name, data, durable=False)
