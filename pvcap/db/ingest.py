"""Storing one scan, and the receipt that lets a later build skip it.

A receipt is a record of what a scan was stored as. It is named by a checksum of the scan's inputs
and of the code that read it.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pvcap.db.groups import Group, checksum, write_group
from pvcap.db.packing import pack_scene
from pvcap.db.receipts import read_receipt, write_receipt
from pvcap.db.storage import Storage
from pvcap.db.tables import ObjectTable, SceneTable
from pvcap.errors import PvcapError, pluralise, reading
from pvcap.io.datasets import Assumption, ScanContents, ScanFiles
from pvcap.io.datasets.folder import DatasetIndex
from pvcap.labels import LabelSet
from pvcap.runtime.files import file_digest
from pvcap.runtime.parallel import run_tasks
from pvcap.runtime.progress import log
from pvcap.scene import Caption

_SCANS_PER_WORKER = 64  # the fewest that repay starting a process

# The code that reads and measures scans. A release that changes it reads them all again.
_READING_CODE = (
    "io/**/*.py",
    "geometry/*.py",
    "room/*.py",
    "db/packing.py",
    "db/ingest.py",
    "db/photographed_scans.py",
    "label*.py",
    "vision/*.py",
)


class StoredScan(NamedTuple):
    """A scan whose groups are written, and that a manifest can now list.

    Attributes:
        part: The Zarr group of its per-point arrays, as the store's manifest will list it.
        room: The group of its measured outline, walls and supports. None for a scan of boxes alone.
        scenes: Its one row of the scene table.
        objects: Its rows of the object table.
        array_types: The dtype and row shape of each per-point array, as text.
        duplicate_ids: For each object that its files list twice, from the id dropped to the kept.
        assumption: What its reader had to assume, if anything.
        num_invalid_labels: How many of its points had a label outside the label set.
        notes: What else its reader has to tell the user.
        captions: The captions that came with its scene, and not from a caption file.
        receipt: The group of its receipt, if it was read from files.
        is_reused: Whether an earlier build stored it, so that it was not read again.
    """

    part: Group
    room: Group | None
    scenes: SceneTable
    objects: ObjectTable
    array_types: dict[str, str]
    duplicate_ids: dict[int, int]
    assumption: Assumption | None
    num_invalid_labels: int
    notes: list[str]
    captions: list[Caption]
    receipt: Group | None = None
    is_reused: bool = False

    @property
    def name(self) -> str:
        """The scan's name."""
        return self.scenes.name[0]


def store_scan(contents: ScanContents, storage: Storage) -> StoredScan:
    """Pack and measure the scan that `contents` holds, and write its groups to `storage`."""
    scene = contents.scene
    packed = pack_scene(scene)
    part = write_group(storage, "parts", packed.arrays, attributes={"scenes": [scene.name]})
    room = None
    if len(scene.xyz):
        room_arrays = packed.measure_room(scene.label_set)._asdict()
        room = write_group(storage, "rooms", room_arrays, attributes={})
    return StoredScan(
        part=part,
        room=room,
        scenes=packed.scenes,
        objects=packed.objects,
        array_types={
            name: f"{array.dtype} of shape {array.shape[1:]}"
            for name, array in packed.arrays.items()
        },
        duplicate_ids=dict(contents.duplicate_ids),
        assumption=contents.assumption,
        num_invalid_labels=contents.num_invalid_labels,
        notes=list(contents.notes),
        captions=[caption._replace(scene=scene.name) for caption in scene.objects.caption_table],
    )


def ingest(scan: ScanFiles, label_set: LabelSet, storage: Storage) -> StoredScan | PvcapError:
    """Read and store a scan, unless a receipt shows that the same input is stored and whole.

    Args:
        scan: The scan's files.
        label_set: The database's label set.
        storage: The database.

    Returns:
        The stored scan. A fault in its files is returned and not raised, so that one build can
        name every bad scan.
    """
    try:
        receipt_name = _input_checksum(scan, label_set)
    except PvcapError as error:
        return _without_traceback(error)
    earlier = _stored_earlier(storage, receipt_name)
    if earlier is not None:
        return earlier
    try:
        contents = scan.read(label_set)
    except PvcapError as error:
        return _without_traceback(error)
    if scan.thinning is not None:
        contents = replace(contents, scene=scan.thinning.apply(contents.scene))
    stored = store_scan(contents, storage)
    return stored._replace(receipt=write_receipt(storage, receipt_name, _to_record(stored)))


def ingest_scans(
    index: DatasetIndex,
    storage: Storage,
    skip_bad: bool,
    workers: int | None,
    ray: str | None,
    title: str = "Reading scans",
) -> tuple[DatasetIndex, list[StoredScan]]:
    """Store a folder's scans, with `build_database`'s `skip_bad`, `workers` and `ray`.

    Returns:
        The `index` with notes on the scans that were left out, and those now in `storage`.
    """
    tasks = [(scan, index.label_set, storage) for scan in index.scans]
    results = list(run_tasks(ingest, tasks, title, workers, _SCANS_PER_WORKER, ray))
    scans = [result for result in results if isinstance(result, StoredScan)]
    faults = [str(result) for result in results if isinstance(result, PvcapError)]
    if faults and not (skip_bad and scans):
        if scans:
            faults.append(
                f"The work on the {pluralise(len(scans), 'other scan')} is kept. Mend or remove "
                "the bad ones and build again, or pass --skip-bad."
            )
        raise PvcapError("\n".join(faults))
    num_reused = sum(scan.is_reused for scan in scans)
    if num_reused:
        num_read = len(scans) - num_reused
        log.info("Read %s. %s were unchanged.", pluralise(num_read, "scan"), f"{num_reused:,}")
    return replace(index, notes=index.notes + [f"Left out {fault}" for fault in faults]), scans


def _without_traceback(error: PvcapError) -> PvcapError:
    """A copy of `error`, whose traceback would keep the scan's arrays until the build ends."""
    return PvcapError(str(error))


def _input_checksum(scan: ScanFiles, label_set: LabelSet) -> str:
    missing = scan.missing_files()
    if missing:  # the file was there when the build began, or is on another machine
        raise PvcapError(f"{missing[0]}: is missing")
    files, settings = scan.inputs()
    with reading(scan.path, "readable"):
        file_digests = [(path.name, file_digest(path)) for path in files]
    choices = [scan.labelled, scan.thinning, label_set, settings]
    return checksum([_code_checksum(), scan.name, file_digests, choices])


@cache
def _code_checksum() -> str:
    package = Path(__file__).parents[1]
    paths = [path for pattern in _READING_CODE for path in sorted(package.glob(pattern))]
    return checksum([file_digest(path) for path in paths])


def _to_record(scan: StoredScan) -> dict[str, Any]:
    """What the receipt of `scan` holds, as plain JSON. `_from_record` is the inverse."""
    record: dict[str, Any] = {
        "part": scan.part.model_dump(),
        "room": scan.room.model_dump() if scan.room else None,
        "scenes": scan.scenes.as_json(),
        "objects": scan.objects.as_json(),
        "shapes": scan.array_types,
        "aliases": list(scan.duplicate_ids.items()),
        "remark": scan.assumption.value if scan.assumption else "",
        "strays": scan.num_invalid_labels,
        "notes": scan.notes,
    }
    if scan.captions:
        record["captions"] = [caption._asdict() for caption in scan.captions]
    return record


def _from_record(record: dict[str, Any]) -> StoredScan:
    captions = []
    for fields in record.get("captions", ()):
        caption = Caption(**fields)  # in which JSON has made lists of the tuples
        captions.append(
            caption._replace(
                tokens=tuple(caption.tokens),
                supplied=tuple(caption.supplied),
                several_ids=tuple(caption.several_ids),
            )
        )
    return StoredScan(
        part=Group(**record["part"]),
        room=Group(**record["room"]) if record["room"] else None,
        scenes=SceneTable.from_json(record["scenes"]),
        objects=ObjectTable.from_json(record["objects"]),
        array_types=record["shapes"],
        duplicate_ids=dict(record["aliases"]),
        assumption=Assumption(record["remark"]) if record["remark"] else None,
        num_invalid_labels=record["strays"],
        notes=record["notes"],
        captions=captions,
    )


def _stored_earlier(storage: Storage, receipt_name: str) -> StoredScan | None:
    """The scan that the receipt records, if the receipt and the scan's groups are whole."""
    receipt = read_receipt(storage, receipt_name)
    if receipt is None:
        return None
    with suppress(ValueError, KeyError, TypeError):  # a damaged receipt only costs the reading
        scan = _from_record(receipt.record)
        if scan.part.find_faults(storage) or (scan.room and scan.room.find_faults(storage)):
            return None
        return scan._replace(receipt=receipt.group, is_reused=True)
    return None
