"""From a dataset's folder, or from scenes, to an instance database."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain
from os import PathLike
from pathlib import Path

import numpy as np

from pvcap import labels
from pvcap.db.crop import EXTRA
from pvcap.db.ingest import Ingested, ingest, store_scan
from pvcap.db.manifest import Manifest, read_manifest
from pvcap.db.splits import assign_splits, point_signatures, rooms_of
from pvcap.db.storage import Location, Storage, storage_at
from pvcap.db.store import Store, open_store
from pvcap.db.tables import ObjectTable, SceneTable, strings, write_captions
from pvcap.db.writer import commit, writing
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.captions.files import gather
from pvcap.io.datasets.classes import label_set_in
from pvcap.io.datasets.folder import Folder, Named, survey
from pvcap.io.datasets.reader import Reading
from pvcap.io.datasets.splits import spelling
from pvcap.io.from_arrays import checked
from pvcap.io.masks import WITHOUT_IDS
from pvcap.io.scans.hints import Hints, Units, Up
from pvcap.labels import LabelSet
from pvcap.room.measure import MAX_SIDE
from pvcap.runtime.parallel import run_tasks
from pvcap.runtime.progress import log
from pvcap.scene import Caption, Scene


def build_database(
    folder: str | PathLike[str] | Iterable[Scene],
    output: Location,
    *,
    captions: Sequence[str | PathLike[str]] | PathLike[str] = (),
    label_map: str | PathLike[str] | None = None,
    label_set: str | LabelSet | None = None,
    classes: str | PathLike[str] | None = None,
    background: Sequence[str] | None = None,
    multiview: str | PathLike[str] | bool = True,
    up: Up = None,
    units: Units = None,
    val: Sequence[str] = (),
    hold_out: float = 0.2,
    skip_bad: bool = False,
    notes: Sequence[str] = (),
    workers: int | None = None,
    ray: str | None = None,
) -> Store:
    """Make the store `output` hold every scan under `folder`, or these scenes, atomically.

    Scans that it already holds are not read again. `val` names the validation scans, and may have
    wildcards. Where there are none, the share `hold_out` of the rooms becomes those.
    `up` and `units` are as in `read_scan`, and apply to PLY files. `notes` are kept with it.
    """
    if not 0 <= hold_out <= 1:
        raise PvcapError(f"hold_out is a share of the rooms, from 0 to 1, not {hold_out}.")
    if label_set and classes:
        raise PvcapError("Name a label set or a file of classes, not both.")
    named = Named(
        list(map(Path, [captions] if isinstance(captions, str | PathLike) else captions)),
        Path(label_map).absolute() if label_map else None,
        label_set_in(Path(classes))
        if classes
        else labels.label_set(label_set)
        if label_set
        else None,
        multiview if isinstance(multiview, bool) else Path(multiview),
        Hints.parse(up, units),
    )
    root, val = storage_at(output), [val] if isinstance(val, str) else val
    if isinstance(folder, str | PathLike):
        found = survey(Path(folder), replace(named, has_val=bool(val)))
        if background is not None:
            found = replace(found, label_set=found.label_set.with_background(background))
        found = replace(found, notes=[*notes, *found.notes])
        found = _without_gaps(_with_val(found, [scan.name for scan in found.scans], val), skip_bad)
        with writing(root, "database"):
            _commit(root, *_read_folder(found, root, skip_bad, workers, ray), hold_out)
    elif named != Named(named.captions) or background is not None or ray is not None:
        raise PvcapError(
            "Scenes bring their own label set and extras, and are stored by this process. "
            "With them, only captions, val and hold_out apply."
        )
    else:
        with writing(root, "database"):
            found, scans = _store_scenes(folder, root, named.captions)
            names = [scan.scenes.name[0] for scan in scans]
            found = replace(found, notes=[*notes, *found.notes])
            _commit(root, _with_val(found, names, val), scans, hold_out)
    return open_store(output)


def _with_val(found: Folder, names: Sequence[str], patterns: Sequence[str]) -> Folder:
    """`patterns` name all of the validation split. What else was meant for it stays held out."""
    chosen: dict[str, str] = {}
    for pattern in patterns:
        if not (
            matches := [name for name in names if fnmatchcase(spelling(name), spelling(pattern))]
        ):
            raise PvcapError(f"--val {pattern}: matches no scan. They are {first_few(names, 3)}.")
        chosen |= dict.fromkeys(matches, "val")
    moved = [n for n in names if chosen and found.splits.get(n) == "val" and n not in chosen]
    notes = (
        [f"Marked val, but not named by --val, so put in test: {first_few(moved)}."]
        if moved
        else []
    )
    splits = found.splits | dict.fromkeys(moved, "test") | chosen
    return replace(found, splits=splits, notes=found.notes + notes)


def _without_gaps(found: Folder, skip_bad: bool) -> Folder:
    gaps = {scan.name: missing for scan in found.scans if (missing := scan.missing())}
    if gaps and (not skip_bad or len(gaps) == len(found.scans)):
        lines = "".join(f"\n  {path}" for missing in gaps.values() for path in missing)
        raise PvcapError(f"These files are missing, from {pluralise(len(gaps), 'scan')}:{lines}")
    notes = [f"Left out {name}: it lacks {missing[0].name}" for name, missing in gaps.items()]
    scans = [scan for scan in found.scans if scan.name not in gaps]
    return replace(found, scans=scans, notes=found.notes + notes)


def _read_folder(
    found: Folder, root: Storage, skip_bad: bool, workers: int | None, ray: str | None
) -> tuple[Folder, list[Ingested]]:
    tasks = [(scan, found.label_set, root) for scan in found.scans]
    results = list(run_tasks(ingest, tasks, "Reading scans", workers, 64, ray))
    scans = [result for result in results if isinstance(result, Ingested)]
    faults = [result for result in results if isinstance(result, str)]
    if faults and not (skip_bad and scans):
        if scans:
            faults.append(
                f"The work on the {pluralise(len(scans), 'other scan')} is kept. Mend or remove "
                "the bad ones and build again, or pass --skip-bad."
            )
        raise PvcapError("\n".join(faults))
    if reused := sum(scan.reused for scan in scans):
        log.info(
            "Read %s. %s unchanged.", pluralise(len(scans) - reused, "scan"), f"{reused:,} were"
        )
    return replace(found, notes=found.notes + [f"Left out {fault}" for fault in faults]), scans


def _store_scenes(
    scenes: Iterable[Scene], root: Storage, caption_files: Sequence[Path]
) -> tuple[Folder, list[Ingested]]:
    """One at a time, so that a generator need never hold them all."""
    captions, splits, notes = gather((), caption_files)
    stored: dict[str, Ingested] = {}
    label_set = None
    for scene in map(checked, [scenes] if isinstance(scenes, Scene) else scenes):
        name, label_set = scene.name, label_set or scene.label_set
        if (
            not isinstance(name, str)
            or name in stored
            or not re.fullmatch(r"[^./\\\0][^/\\\0]*", name)
        ):
            raise PvcapError(
                f"'{name}': each scene needs a name of its own: text that is fit for a file"
            )
        if scene.label_set != label_set:
            raise PvcapError(f"{name}: has another label set than the scenes before it")
        stored[name] = store_scan(Reading(scene), root)
        captions += [caption._replace(scene=name) for caption in scene.objects.caption_table]
        if scene.split != "train":
            splits[name] = scene.split
    if label_set is None:
        raise PvcapError("There are no scenes to store.")
    return Folder([], label_set, captions, splits, False, notes), list(stored.values())


def _commit(root: Storage, found: Folder, scans: Sequence[Ingested], hold_out: float) -> None:
    scenes = SceneTable.concatenate([scan.scenes for scan in scans])
    labelled = dict(zip(scenes.name, scenes.labelled, strict=True))
    rooms = rooms_of(scenes.name.tolist(), point_signatures(scenes))
    splits, notes = assign_splits(labelled, found.splits, hold_out, found.train_listed, rooms)
    scenes = replace(scenes, split=strings(splits.values()), part=np.arange(len(scans)))
    if unaligned := list(scenes.name[scenes.labelled & ~scenes.aligned]):
        notes.append(f"No alignment is known for {first_few(unaligned)}: stored as unaligned.")
    assert scenes.room is not None
    if huge := list(scenes.name[scenes.room[:, 3:5].min(axis=1) > MAX_SIDE]):
        notes.append(
            f"Over {MAX_SIDE} m across, which is no room: {first_few(huge)}. Are they in metres?"
        )
    _compare_with_earlier(root, scenes, splits)
    training = [scan for scan, split in zip(scans, scenes.split, strict=True) if split == "train"]
    notes += _check_arrays(training)
    by_part, caption_notes = _join_captions(found.captions, scans)
    manifest = Manifest(
        kind="database",
        label_set=found.label_set,
        scenes=scenes.write(root),
        objects=ObjectTable.concatenate([scan.objects for scan in scans]).write(root),
        parts=tuple(scan.part for scan in scans),
        rooms=tuple(scan.room for scan in scans if scan.room),
        receipts=tuple(scan.receipt for scan in scans if scan.receipt),
        captions={part: write_captions(root, rows) for part, rows in by_part.items()},
        corpora=Counter(row.corpus for row in chain(*by_part.values())),
        notes=(*found.notes, *notes, *_remarks(scans), *caption_notes),
    )
    commit(root, manifest)


def _compare_with_earlier(root: Storage, scenes: SceneTable, splits: dict[str, str]) -> None:
    try:
        before = SceneTable.read(root, read_manifest(root).scenes)
    except PvcapError:
        return
    if before.points.any() and not scenes.points.any():
        raise PvcapError(
            f"{root}: holds whole scans, and these are boxes alone. "
            "Delete it, or choose another path."
        )
    if dropped := [name for name in before.name if name not in splits]:
        log.warning(
            "No longer in the database: %s (%s).",
            pluralise(len(dropped), "scan"),
            first_few(dropped, 10),
        )
    held_out = before.name[before.split != "train"]
    if moved := [name for name in held_out if splits.get(name) == "train"]:
        log.warning("Held out in the earlier database, and now for training: %s.", first_few(moved))


def _check_arrays(scans: Sequence[Ingested]) -> list[str]:
    """Objects of any two training scans may meet in a frame. Returns notes on arrays that can't."""
    notes = []
    for array in dict.fromkeys(array for scan in scans for array in scan.shapes):
        shapes = {scan.shapes.get(array): scan.scenes.name[0] for scan in reversed(scans)}
        array = array.removeprefix(EXTRA)
        if None in shapes:
            notes.append(f"Frames will have no {array}, since {shapes[None]} has none.")
        elif len(shapes) > 1:
            kinds = " but ".join(f"{shape} in {name}" for shape, name in list(shapes.items())[:2])
            raise PvcapError(f"The extra {array} is {kinds}. Make them alike.")
    return notes


def _remarks(scans: Sequence[Ingested]) -> list[str]:
    remarks = Counter(scan.remark for scan in scans if scan.remark)
    notes = [f"In {pluralise(number, 'scan')}, {remark}." for remark, number in remarks.items()]
    if strays := {scan.scenes.name[0]: scan.strays for scan in scans if scan.strays}:
        notes.append(
            f"Taken as unlabelled: {pluralise(sum(strays.values()), 'point')} whose label names "
            f"nothing, in {first_few([*strays], 3)}."
        )
    return notes + [
        f"{scan.scenes.name[0]} lists {pluralise(len(scan.aliases), 'object')} twice. "
        "Each is kept once, and takes the captions of both ids."
        for scan in scans
        if scan.aliases
    ]


def _join_captions(
    captions: Sequence[Caption], scans: Sequence[Ingested]
) -> tuple[dict[int, list[Caption]], list[str]]:
    """Each part's captions, and notes on those that name nothing here."""
    part_of = {scan.scenes.name[0]: part for part, scan in enumerate(scans)}
    by_part = defaultdict(list)
    no_scan, no_ids, no_object = 0, 0, []
    for caption in captions:
        if caption.scene not in part_of:
            no_scan += 1
            continue
        part = part_of[caption.scene]
        if scans[part].remark in WITHOUT_IDS:
            no_ids += 1
            continue
        id_ = scans[part].aliases.get(caption.object_id, caption.object_id)
        label = "" if scans[part].scenes.labelled[0] else caption.label.replace("_", " ")
        by_part[part].append(caption._replace(object_id=id_, label=label))
        if scans[part].scenes.labelled[0] and id_ not in scans[part].objects.id:
            no_object.append(f"{caption.scene} id {id_}")
    notes = []
    if no_scan:
        notes.append(f"Left out {pluralise(no_scan, 'sentence')} about scans that are not here.")
    if no_ids:
        notes.append(
            f"Left out {pluralise(no_ids, 'sentence')} about scans whose objects have no ids."
        )
    if no_object:
        notes.append(
            f"Not trained on, and scored as missed: {pluralise(len(no_object), 'sentence')} whose id "
            f"is no foreground object ({first_few(sorted(set(no_object)), 3)})."
        )
    return dict(sorted(by_part.items())), notes
