"""Keeping the rooms that a model has learned out of its scores."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pvcap.db import Store
from pvcap.db.splits import point_signatures, room_of, rooms_of
from pvcap.errors import PvcapError, first_few
from pvcap.io.datasets.splits import normalise_name
from pvcap.model import Network

# A room's signature is one of these prefixes, its three sides, a colon and its name, such as
# `room:2.50,4.10,6.00:scene0000`.
_REAL_PREFIX = "room:"
_GENERATED_PREFIX = "generated:"
_SIDE_TOLERANCE = 0.06  # metres. Rooms are of one size if every side differs by less.


class _LearnedRoom(NamedTuple):
    is_real: bool  # scanned, and not generated
    sides: np.ndarray  # (3,) of the box round its points, in metres, shortest first


def training_scan_signatures(db: Store) -> set[str]:
    """What a model keeps of each training scan of `db`: its checksum, its points and its room."""
    signature_of_points = point_signatures(db.scene_table)
    prefix = _GENERATED_PREFIX if db.is_generated else _REAL_PREFIX
    signatures = set()
    for row in db.split("train"):
        sides = ",".join(f"{side:.2f}" for side in _sorted_sides(db, row))
        room_signature = f"{prefix}{sides}:{_room_name(db, row)}"
        signatures |= {db.checksum(row), signature_of_points[row], room_signature}
    return signatures - {""}


def check_unseen(model: Network, db: Store, split: str) -> None:
    """Refuse a held-out `split` of `db` that has a room which `model` has learned.

    That can happen when a database is built again, from more scans say. Generated rooms reuse
    ScanNet's names, so for those a name counts only together with the room's size.
    """
    if split == "train":
        return
    learned_by_name = defaultdict(list)
    for signature in model.training_scans:
        if signature.startswith((_REAL_PREFIX, _GENERATED_PREFIX)):
            _, sides, name = signature.split(":", 2)
            is_real = signature.startswith(_REAL_PREFIX)
            learned_by_name[name].append(_LearnedRoom(is_real, np.array(sides.split(","), float)))
    signature_of_points = point_signatures(db.scene_table)

    def was_learned(row: int) -> bool:
        if model.training_scans & {db.checksum(row), signature_of_points[row]}:
            return True
        for namesake in learned_by_name[_room_name(db, row)]:
            is_same_size = abs(namesake.sides - _sorted_sides(db, row)).max() < _SIDE_TOLERANCE
            if is_same_size or (namesake.is_real and not db.is_generated):
                return True
        return False

    room_of_scan = rooms_of(db.names, signature_of_points)
    learned_rooms = {room_of_scan[name] for row, name in enumerate(db.names) if was_learned(row)}
    held_out = [db.scene_table.name[row] for row in db.split(split)]
    leaked = sorted({room_of(name) for name in held_out if room_of_scan[name] in learned_rooms})
    if leaked:
        raise PvcapError(
            f"{db.path}: its {split} split has rooms that the model trained on: "
            f"{first_few(leaked)}. Build it with split lists that keep those in train, or rename "
            "any that only share a name with one."
        )


def _room_name(db: Store, row: int) -> str:
    return normalise_name(room_of(db.scene_table.name[row]))


def _sorted_sides(db: Store, row: int) -> np.ndarray:
    assert db.scene_table.room is not None
    return np.sort(db.scene_table.room[row, 3:])
