"""From a dataset's folder to an instance database."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from pvcap import labels
from pvcap.db.crop import crop
from pvcap.db.groups import Group, write_group
from pvcap.db.manifest import Manifest
from pvcap.db.splits import assign_splits
from pvcap.db.store import Store, open_store
from pvcap.db.tables import ObjectTable, SceneTable, strings, write_captions
from pvcap.db.writer import commit, writing
from pvcap.errors import PvcapError, count, some
from pvcap.io.folder import Folder, survey
from pvcap.io.scan import ScanFiles
from pvcap.parallel import run_tasks
from pvcap.scene import Caption


class _Ingested(NamedTuple):
    part: Group
    scenes: SceneTable
    objects: ObjectTable
    aliases: dict[int, int]


def build_database(
    folder: str | PathLike[str],
    output: str | PathLike[str],
    *,
    captions: Sequence[str | PathLike[str]] | PathLike[str] = (),
    label_map: str | PathLike[str] | None = None,
    label_set: str = "scanrefer18",
    hold_out: float = 0.2,
    workers: int | None = None,
) -> Store:
    """Read every scan under `folder` into the store `output`, which it replaces atomically.

    Where the folder has no validation scans, the share `hold_out` of its rooms becomes those.
    """
    if not 0 <= hold_out <= 1:
        raise PvcapError(f"hold_out is a share of the rooms, from 0 to 1, not {hold_out}.")
    if isinstance(captions, str | PathLike):
        captions = [captions]
    root, classes = Path(output), labels.label_set(label_set)
    found = survey(Path(folder), list(map(Path, captions)), Path(label_map) if label_map else None)
    with writing(root, "database"):
        tasks = [(scan, classes, root.resolve(), part) for part, scan in enumerate(found.scans)]
        results = list(run_tasks(_ingest, tasks, "Reading scans", workers, worth_a_process=64))
        if faults := [result for result in results if isinstance(result, str)]:
            raise PvcapError("\n".join(faults))
        scans = [result for result in results if isinstance(result, _Ingested)]

        scenes = SceneTable.concatenate([scan.scenes for scan in scans])
        labelled = dict(zip(scenes.name, scenes.labelled, strict=True))
        splits, notes = assign_splits(labelled, found.splits, hold_out, found.train_listed)
        if unaligned := list(scenes.name[scenes.labelled & ~scenes.aligned]):
            notes.append(f"No alignment is known for {some(unaligned)}: stored as unaligned.")
        by_part, caption_notes = _join_captions(found, scans)
        manifest = Manifest(
            kind="database",
            label_set=classes,
            scenes=replace(scenes, split=strings(splits.values())).write(root),
            objects=ObjectTable.concatenate([scan.objects for scan in scans]).write(root),
            parts=tuple(scan.part for scan in scans),
            captions={part: write_captions(root, rows) for part, rows in by_part.items()},
            corpora=Counter(row.corpus for rows in by_part.values() for row in rows),
            notes=(*found.notes, *notes, *_repairs(scans), *caption_notes),
        )
        commit(root, manifest)
    return open_store(root)


def _ingest(scan: ScanFiles, label_set: labels.LabelSet, root: Path, part: int) -> _Ingested | str:
    """Store one scan. A fault comes back as text, so that one run names every bad scan."""
    try:
        reading = scan.read(label_set)
    except PvcapError as error:
        return str(error)
    arrays, scenes, objects = crop(reading.scene, part)
    group = write_group(root, "parts", arrays, {"scenes": [scan.name]})
    return _Ingested(group, scenes, objects, dict(reading.aliases))


def _repairs(scans: Sequence[_Ingested]) -> list[str]:
    return [
        f"{scan.scenes.name[0]} lists {count(len(scan.aliases), 'object')} twice. "
        "Each is kept once, and takes the captions of both ids."
        for scan in scans
        if scan.aliases
    ]


def _join_captions(
    found: Folder, scans: Sequence[_Ingested]
) -> tuple[dict[int, list[Caption]], list[str]]:
    """Each part's captions, and notes on those that name nothing here."""
    part_of = {scan.scenes.name[0]: part for part, scan in enumerate(scans)}
    by_part = defaultdict(list)
    no_scan, no_object = 0, []
    for caption in found.captions:
        if caption.scene not in part_of:
            no_scan += 1
            continue
        part = part_of[caption.scene]
        id_ = scans[part].aliases.get(caption.object_id, caption.object_id)
        by_part[part].append(caption._replace(object_id=id_))
        if scans[part].scenes.labelled[0] and id_ not in scans[part].objects.id:
            no_object.append(f"{caption.scene} id {id_}")
    notes = []
    if no_scan:
        notes.append(f"Left out {count(no_scan, 'sentence')} about scans that are not here.")
    if no_object:
        notes.append(
            f"Kept but not used: {count(len(no_object), 'sentence')} whose id is no foreground "
            f"object ({some(sorted(set(no_object)), 3)})."
        )
    return dict(sorted(by_part.items())), notes
