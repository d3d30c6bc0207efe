"""Keeping the rooms that a model has learned out of its scores."""

from collections import defaultdict

import numpy as np

from pvcap.db import Store
from pvcap.db.splits import point_signatures, room_of, rooms_of
from pvcap.errors import PvcapError, first_few
from pvcap.io.datasets.splits import spelling
from pvcap.model import Network

_REAL, _GENERATED = "room:", "generated:"
_SAME_SIDES = 0.06  # metres


def records_of(db: Store) -> set[str]:
    """What a model keeps of its training scans: each one's checksum, points and room's name."""
    signatures, kind = point_signatures(db.scene_table), _GENERATED if db.is_generated else _REAL
    records = set()
    for row in db.split("train"):
        sides = ",".join(f"{side:.2f}" for side in _sides(db, row))
        records |= {db.checksum(row), signatures[row], f"{kind}{sides}:{_name(db, row)}"}
    return records - {""}


def check_unseen(model: Network, db: Store, split: str) -> None:
    """A database built again, from more scans say, may hold out rooms that a model has learned.

    Generated rooms reuse ScanNet's names, so for those a name counts only with the room's size.
    """
    if split == "train":
        return
    by_name = defaultdict(list)
    for record in model.seen:
        if record.startswith((_REAL, _GENERATED)):
            _, sides, name = record.split(":", 2)
            by_name[name].append((record.startswith(_REAL), np.array(sides.split(","), float)))
    signatures = point_signatures(db.scene_table)

    def was_learned(row: int) -> bool:
        return not model.seen.isdisjoint((db.checksum(row), signatures[row])) or any(
            (is_real and not db.is_generated) or abs(sides - _sides(db, row)).max() < _SAME_SIDES
            for is_real, sides in by_name[_name(db, row)]
        )

    rooms = rooms_of(db.names, signatures)
    learned = {rooms[name] for row, name in enumerate(db.names) if was_learned(row)}
    held_out = (db.scene_table.name[row] for row in db.split(split))
    if leaked := sorted({room_of(name) for name in held_out if rooms[name] in learned}):
        raise PvcapError(
            f"{db.path}: its {split} split has rooms that the model trained on: {first_few(leaked)}. "
            "Build it with split lists that keep those in train, or rename any that only share a "
            "name with one."
        )


def _name(db: Store, row: int) -> str:
    return spelling(room_of(db.scene_table.name[row]))


def _sides(db: Store, row: int) -> np.ndarray:
    assert db.scene_table.room is not None
    return np.sort(db.scene_table.room[row, 3:])
