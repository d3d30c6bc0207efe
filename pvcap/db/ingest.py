"""Storing one scan, and the receipt that lets a later build skip it."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import orjson

from pvcap.db.crop import crop
from pvcap.db.groups import METADATA, Group, checksum, group_metadata, write_group
from pvcap.db.storage import Storage
from pvcap.db.tables import ObjectTable, SceneTable
from pvcap.errors import PvcapError, reading
from pvcap.io.datasets.reader import Reading, ScanFiles
from pvcap.labels import LabelSet
from pvcap.runtime.files import digest, file_digest


class Ingested(NamedTuple):
    part: Group
    room: Group | None
    """None for a scan of boxes alone."""
    scenes: SceneTable
    objects: ObjectTable
    shapes: dict[str, str]
    """The type and row shape of each per-point array."""
    aliases: dict[int, int]
    remark: str
    strays: int
    receipt: Group | None = None
    reused: bool = False


def store_scan(read: Reading, root: Storage) -> Ingested:
    scene, cropped = read.scene, crop(read.scene)
    return Ingested(
        write_group(root, "parts", cropped.arrays, {"scenes": [scene.name]}),
        write_group(root, "rooms", cropped.room(scene.label_set)._asdict(), {})
        if len(scene.xyz)
        else None,
        cropped.scenes,
        cropped.objects,
        {
            name: f"{array.dtype} of shape {array.shape[1:]}"
            for name, array in cropped.arrays.items()
        },
        dict(read.aliases),
        read.remark,
        read.strays,
    )


def ingest(scan: ScanFiles, label_set: LabelSet, root: Storage) -> Ingested | str:
    """Store `scan`, unless a receipt shows that the same input is stored and whole.

    A fault in the scan comes back as text, so that one run names every bad one.
    """
    try:
        if missing := scan.missing():  # it was there when the build began, or on another machine
            raise PvcapError(f"{missing[0]}: is missing")
        files, others = scan.inputs()
        with reading(scan.path, "readable"):
            contents = [(path.name, file_digest(path)) for path in files]
    except PvcapError as error:
        return str(error)
    key = checksum([_code(), scan.name, scan.labelled, label_set, contents, others])
    if earlier := _redeem(root, f"receipts/{key}"):
        return earlier
    try:
        read = scan.read(label_set)
    except PvcapError as error:
        return str(error)
    done = store_scan(read, root)
    record = {
        "part": done.part.model_dump(),
        "room": done.room and done.room.model_dump(),
        "scenes": done.scenes.as_json(),
        "objects": done.objects.as_json(),
        "shapes": done.shapes,
        "aliases": list(done.aliases.items()),
        "remark": done.remark,
        "strays": done.strays,
    }
    data = _receipt(record)
    root.write_folder(f"receipts/{key}", {METADATA: data})
    return done._replace(receipt=Group(path=f"receipts/{key}", files={METADATA: digest(data)}))


def _receipt(record: object) -> bytes:
    return group_metadata({"checksum": digest(orjson.dumps(record))[1], "record": record})


def _redeem(root: Storage, path: str) -> Ingested | None:
    [data] = root.read([f"{path}/{METADATA}"])
    with suppress(ValueError, KeyError, TypeError):  # a damaged receipt only costs the reading
        record = orjson.loads(data or b"")["attributes"]["record"]
        part, room = Group(**record["part"]), record["room"] and Group(**record["room"])
        if data == _receipt(record) and not part.faults(root) and not (room and room.faults(root)):
            return Ingested(
                part,
                room,
                SceneTable.from_json(record["scenes"]),
                ObjectTable.from_json(record["objects"]),
                record["shapes"],
                dict(record["aliases"]),
                record["remark"],
                record["strays"],
                Group(path=path, files={METADATA: digest(data)}),
                reused=True,
            )
    return None


@cache
def _code() -> str:
    """Of the code that reads and measures scans: a release that changes it reads them again."""
    package = Path(__file__).parents[1]
    patterns = "io/**/*.py", "geometry/*.py", "room/*.py", "db/crop.py", "db/ingest.py", "label*.py"
    return checksum([file_digest(path) for text in patterns for path in sorted(package.glob(text))])
