"""The last step of a database's build: its splits, tables, captions and notes.

A part is the stored per-point arrays of one scan, numbered in the order of the scans. A frame is a
training scene that is mixed from several scans. Extras are per-point arrays such as `multiview`.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from pvcap.db.ingest import StoredScan
from pvcap.db.manifest import Manifest, read_manifest
from pvcap.db.packing import EXTRA_PREFIX
from pvcap.db.splits import assign_splits, point_signatures, rooms_of
from pvcap.db.storage import Storage
from pvcap.db.tables import ObjectTable, SceneTable, text_column, write_captions
from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.io.datasets.folder import DatasetIndex
from pvcap.room.measure import MAX_SIDE
from pvcap.runtime.progress import log
from pvcap.scene import Caption


def make_database_manifest(
    storage: Storage, index: DatasetIndex, scans: Sequence[StoredScan], hold_out: float
) -> Manifest:
    """Write a database's tables and captions, and return the manifest that is to be committed.

    Args:
        storage: The database, locked for writing.
        index: What the dataset says of its labels, splits and captions.
        scans: Its scans, which are stored already. Each is one part.
        hold_out: The share of the rooms to validate on, if no scan is marked for validation.

    Raises:
        PvcapError: If the training scans' extras do not match, or if boxes alone would replace a
            database of whole scans.
    """
    scenes = SceneTable.concatenate([scan.scenes for scan in scans])
    splits, split_notes = decide_splits(index, scans, hold_out)
    scenes = replace(scenes, split=text_column(splits.values()), part=np.arange(len(scans)))
    _compare_with_earlier(storage, scenes, splits)
    array_notes = _check_arrays_match([scan for scan in scans if splits[scan.name] == "train"])
    captions = chain(index.captions, *(scan.captions for scan in scans))
    captions_by_part, caption_notes = _match_captions(list(captions), scans)
    return Manifest(
        kind="database",
        label_set=index.label_set,
        scenes=scenes.write(storage),
        objects=ObjectTable.concatenate([scan.objects for scan in scans]).write(storage),
        parts=tuple(scan.part for scan in scans),
        rooms=tuple(scan.room for scan in scans if scan.room),  # measured walls and floors
        receipts=tuple(scan.receipt for scan in scans if scan.receipt),  # to skip unchanged scans
        captions={part: write_captions(storage, rows) for part, rows in captions_by_part.items()},
        corpora=Counter(caption.corpus for caption in chain(*captions_by_part.values())),
        notes=(
            *index.notes,
            *split_notes,
            *_geometry_notes(scenes),
            *array_notes,
            *_reader_notes(scans),
            *caption_notes,
        ),
    )


def decide_splits(
    index: DatasetIndex, scans: Sequence[StoredScan], hold_out: float
) -> tuple[dict[str, str], list[str]]:
    """Return each scan's split, and notes, for `index`, `scans` and `hold_out` as above."""
    scenes = SceneTable.concatenate([scan.scenes for scan in scans])
    is_labelled = dict(zip(scenes.name, scenes.labelled, strict=True))
    # Rescans and copies of one room share a split. Copies are found by their signatures.
    known_rooms = {scan.name: scan.room for scan in index.scans if scan.room}
    room_by_scan = rooms_of(scenes.name.tolist(), point_signatures(scenes), known_rooms)
    missing_room_list = next(filter(None, (scan.missing_room_list for scan in index.scans)), None)
    return assign_splits(
        is_labelled, index.splits, hold_out, index.has_train_list, room_by_scan, missing_room_list
    )


def _compare_with_earlier(storage: Storage, scenes: SceneTable, splits: dict[str, str]) -> None:
    """Warn of what replacing the earlier database loses, and refuse to lose all its points."""
    try:
        earlier = SceneTable.read(storage, read_manifest(storage).scenes)
    except PvcapError:
        return
    if earlier.points.any() and not scenes.points.any():  # `points` is each scan's count
        raise PvcapError(
            f"{storage}: holds whole scans, and these are boxes alone. "
            "Delete it, or choose another path."
        )
    dropped = [name for name in earlier.name if name not in splits]
    if dropped:
        log.warning(
            "No longer in the database: %s (%s).",
            pluralise(len(dropped), "scan"),
            first_few(dropped, limit=10),
        )
    held_out = earlier.name[earlier.split != "train"]
    now_training = [name for name in held_out if splits.get(name) == "train"]
    if now_training:
        log.warning(
            "Held out in the earlier database, and now for training: %s.", first_few(now_training)
        )


def _geometry_notes(scenes: SceneTable) -> list[str]:
    assert scenes.room is not None
    notes = []
    unaligned = list(scenes.name[scenes.labelled & ~scenes.aligned])
    if unaligned:
        notes.append(f"No alignment is known for {first_few(unaligned)}: stored as unaligned.")
    footprint_sizes = scenes.room[:, 3:5]  # `room` is the centre and sizes of each scan's box
    shorter_sides = footprint_sizes.min(axis=1)
    too_large = list(scenes.name[shorter_sides > MAX_SIDE])
    if too_large:
        notes.append(
            f"Over {MAX_SIDE} m across, which is no room: {first_few(too_large)}. "
            "Are they in metres?"
        )
    return notes


def _check_arrays_match(training_scans: Sequence[StoredScan]) -> list[str]:
    """Objects of any two training scans may meet in a frame, so their arrays must be alike.

    Returns notes on the arrays that some scan lacks, which frames then go without.
    """
    notes = []
    for array_name in dict.fromkeys(name for scan in training_scans for name in scan.array_types):
        first_scan_by_type = {
            scan.array_types.get(array_name): scan.name for scan in reversed(training_scans)
        }
        name = array_name.removeprefix(EXTRA_PREFIX)
        if None in first_scan_by_type:
            notes.append(f"Frames will have no {name}, since {first_scan_by_type[None]} has none.")
        elif len(first_scan_by_type) > 1:
            examples = [
                f"{dtype_and_shape} in {scan_name}"
                for dtype_and_shape, scan_name in first_scan_by_type.items()
            ]
            raise PvcapError(
                f"The extra {name} is {examples[0]} but {examples[1]}. Make them alike."
            )
    return notes


def _reader_notes(scans: Sequence[StoredScan]) -> list[str]:
    """Notes on what the readers assumed or repaired."""
    assumptions = Counter(scan.assumption for scan in scans if scan.assumption)
    notes = [
        f"In {pluralise(num_scans, 'scan')}, {assumption.value}."
        for assumption, num_scans in assumptions.items()
    ]
    for note in dict.fromkeys(note for scan in scans for note in scan.notes):
        names = [scan.name for scan in scans if note in scan.notes]
        notes.append(f"In {pluralise(len(names), 'scan')} ({first_few(names, limit=3)}), {note}.")
    affected = [scan.name for scan in scans if scan.num_invalid_labels]
    if affected:
        num_points = sum(scan.num_invalid_labels for scan in scans)
        notes.append(
            f"Taken as unlabelled: {pluralise(num_points, 'point')} whose label names "
            f"nothing, in {first_few(affected, limit=3)}."
        )
    for scan in scans:
        if scan.duplicate_ids:
            notes.append(
                f"{scan.name} lists {pluralise(len(scan.duplicate_ids), 'object')} twice. "
                "Each is kept once, and takes the captions of both ids."
            )
    return notes


def _match_captions(
    captions: Sequence[Caption], scans: Sequence[StoredScan]
) -> tuple[dict[int, list[Caption]], list[str]]:
    """Each part's captions, and notes on those that refer to nothing here."""
    part_by_name = {scan.name: part for part, scan in enumerate(scans)}
    captions_by_part = defaultdict(list)
    num_without_scan = 0
    num_without_ids = 0
    without_object = []
    for caption in captions:
        if caption.scene not in part_by_name:
            num_without_scan += 1
            continue
        part = part_by_name[caption.scene]
        scan = scans[part]
        if scan.assumption is not None and scan.assumption.invents_object_ids:
            num_without_ids += 1
            continue
        is_labelled = scan.scenes.labelled[0]  # a scan's own table has one row
        target_ids = [scan.duplicate_ids.get(target, target) for target in caption.target_ids]
        label = "" if is_labelled else caption.label.replace("_", " ")
        captions_by_part[part].append(caption.with_targets(target_ids)._replace(label=label))
        missing_ids = [target for target in target_ids if target not in scan.objects.id]
        if is_labelled and missing_ids:
            without_object.append(f"{caption.scene} id {missing_ids[0]}")

    notes = []
    if num_without_scan:
        notes.append(
            f"Left out {pluralise(num_without_scan, 'sentence')} about scans that are not here."
        )
    if num_without_ids:
        notes.append(
            f"Left out {pluralise(num_without_ids, 'sentence')} "
            "about scans whose objects have no ids."
        )
    if without_object:
        notes.append(
            f"Not trained on, and scored as missed: {pluralise(len(without_object), 'sentence')} "
            f"whose id is no foreground object ({first_few(sorted(set(without_object)), 3)})."
        )
    return dict(sorted(captions_by_part.items())), notes
