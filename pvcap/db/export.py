"""A store's scenes as the files that other programs read."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

from pvcap.db.storage import Disk, is_url
from pvcap.db.store import Store
from pvcap.errors import PvcapError, pluralise, reading
from pvcap.io.datasets import classes, labelled_ply, pointcept, votenet
from pvcap.label_names import NYU40
from pvcap.runtime.files import digest, remove_drafts
from pvcap.runtime.parallel import run_tasks
from pvcap.runtime.progress import log
from pvcap.scene import SPLITS, Scene

_FLAVOURS = {"votenet": votenet.VOTENET, "scanrefer": votenet.SCANREFER}
FORMATS: dict[str, Callable[[Scene], dict[str, bytes]]] = {
    "pointcept": pointcept.export,
    **{name: partial(votenet.export, flavour=flavour) for name, flavour in _FLAVOURS.items()},
    "ply": labelled_ply.export,
}


def export(
    store: Store,
    folder: str | PathLike[str],
    format: str,
    limit: int | None = None,
    workers: int | None = None,
) -> int:
    """Write the first `limit` scenes, or all, into `folder`, and return how many that is.

    No file is ever replaced. One that is there already must be the same, so an export can resume.
    """
    if format not in FORMATS:
        raise PvcapError(f"There is no format '{format}'. Choose from {', '.join(FORMATS)}.")
    store.require_points()
    if is_url(folder):
        raise PvcapError(f"{folder}: an export goes to a folder, not to a URL")
    root, rows = Disk(Path(folder).resolve()), range(len(store))[:limit]
    if format in _FLAVOURS and not store.scene_table.aligned[rows].all():
        raise PvcapError(
            f"{store.path}: has unaligned scenes, which {format}'s loaders would take for aligned. "
            "Build from raw scans or aligned arrays, or export as pointcept or ply."
        )
    remove_drafts(root.path)
    listed, labels = root.path / classes.NAMES[0], store.label_set
    if listed.exists() and classes.label_set_in(listed).labels != labels.labels:
        raise PvcapError(f"{listed}: has other labels than {store.path}. Export to a new folder.")
    if not listed.exists() and (format == "ply" or labels.labels != NYU40):
        _write_new(root, {listed.name: classes.classes_file(labels)})
    tasks = [(store, rows[first : first + 16], root, format) for first in range(0, len(rows), 16)]
    trimmed = sum(run_tasks(_export_rows, tasks, "Exporting", workers, worth_a_process=16))
    if trimmed:
        most = _FLAVOURS[format].most_boxes
        log.warning(
            "The box files lack %s, since %s takes %d a scene. Their points and masks are kept.",
            pluralise(trimmed, "object"),
            format,
            most,
        )
    files = {}
    for split in SPLITS if format in _FLAVOURS else ():
        if names := [store.scene_table.name[row] for row in store.split(split) if row in rows]:
            stem = "frames" if store.manifest.kind == "frames" else f"scannetv2_{split}"
            files[f"{stem}.txt"] = "".join(f"{name}\n" for name in names).encode()
    _write_new(root, files)
    return len(rows)


def _export_rows(store: Store, rows: range, root: Disk, format: str) -> int:
    """Returns how many objects got no box."""
    trimmed = 0
    for scene in map(store.__getitem__, rows):
        if flavour := _FLAVOURS.get(format):
            wanted = votenet.with_boxes(scene, flavour.with_ids, len(scene.objects))[1]
            trimmed += max(len(wanted) - flavour.most_boxes, 0)
        _write_new(root, FORMATS[format](scene))
    return trimmed


def _write_new(root: Disk, files: dict[str, bytes]) -> None:
    with reading(root.path, "a folder"):
        found = dict(zip(files, root.digests(files), strict=True))
        for name, data in files.items():
            if found[name] not in (None, digest(data)):
                raise PvcapError(
                    f"{root.path / name}: is there already, with other contents, and was kept. "
                    "Export to a new folder."
                )
        for name, data in files.items():
            if found[name] is None:
                root.write(name, data, durable=False)
