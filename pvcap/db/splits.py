"""Which scans are for training, and which are held out."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from pvcap.db.groups import checksum
from pvcap.db.tables import SceneTable
from pvcap.errors import first_few, pluralise

_FEWEST_POINTS = 1000


def room_of(scan: str) -> str:
    """ScanNet scans a room up to several times: scene0000_00 and scene0000_01 are one room."""
    return re.sub(r"(?<=\d\d\d)_\d\d$", "", scan)


def point_signatures(scenes: SceneTable) -> list[str]:
    """For each scan, a short text that its copies share, whatever their names, labels and extras.

    It is of the number of points and the sides of their box, to the millimetre. It is empty for a
    scan with too few points to be told by those.
    """
    assert scenes.room is not None
    sides = np.sort(scenes.room[:, 3:].astype(float), axis=1).round(3).tolist()
    return [
        checksum([points, lengths]) if points >= _FEWEST_POINTS else ""
        for points, lengths in zip(scenes.points.tolist(), sides, strict=True)
    ]


def rooms_of(names: Sequence[str], signatures: Sequence[str]) -> dict[str, str]:
    """Each scan's room. Scans share one if their names say so, or if their points are the same."""
    parent = {room_of(name): room_of(name) for name in names}

    def root(room: str) -> str:
        while parent[room] != room:
            room = parent[room]
        return room

    first_with: dict[str, str] = {}
    for name, signature in zip(names, signatures, strict=True):
        if signature:
            parent[root(room_of(name))] = root(first_with.setdefault(signature, room_of(name)))
    return {name: root(room_of(name)) for name in names}


def assign_splits(
    labelled: Mapping[str, bool],
    known: Mapping[str, str],
    hold_out: float,
    train_listed: bool,
    room_by_scan: Mapping[str, str] | None = None,
) -> tuple[dict[str, str], list[str]]:
    """Each scan's split, and notes on what was decided. No room is in training and held out.

    With `train_listed`, `known` names every room that is meant for training.
    """

    def room(scan: str) -> str:
        return merged.get(room_of(scan), room_of(scan))

    merged = {room_of(scan): name for scan, name in (room_by_scan or {}).items()}
    held_rooms = {room(scan): split for scan, split in known.items() if split != "train"}
    of_room = {room(scan): "train" for scan in known} | held_rooms
    has_val = any(labelled[scan] and of_room.get(room(scan)) == "val" for scan in labelled)
    others = "train" if not train_listed else "test" if has_val else "val"

    splits, moved, unlisted = {}, list[str](), list[str]()
    for scan, has_labels in labelled.items():
        split = known.get(scan, "train")
        if not has_labels:
            split = "test"
        elif split == "train":
            split = of_room.get(room(scan), others)
            if split != "train":
                (moved if room(scan) in of_room else unlisted).append(scan)
        splits[scan] = split
    notes = []
    if moved:
        notes.append(f"Held out, because another scan of the same room is: {first_few(moved)}.")
    if unlisted:
        notes.append(
            f"In no split list, so put in {others} and not trained on: {first_few(unlisted)}."
        )
    if "val" in splits.values():
        return splits, notes

    # By checksum, so that the choice barely changes as scans are added.
    rooms = sorted({room(s) for s in splits if splits[s] == "train"}, key=checksum)
    wanted = max(1, round(hold_out * len(rooms))) if hold_out > 0 else 0
    held = set(rooms[: min(wanted, len(rooms) - 1)])
    scans = [scan for scan in splits if splits[scan] == "train" and room(scan) in held]
    splits |= dict.fromkeys(scans, "val")
    if held:
        notes.append(
            f"No scan here is marked for validation, so {pluralise(len(held), 'whole room')} of "
            f"{len(rooms)} ({pluralise(len(scans), 'scan')}) became the val split: "
            f"{first_few(sorted(held))}."
        )
    elif rooms:
        reason = "one room cannot be split" if wanted else "none were asked for"
        notes.append(f"There are no validation scans: {reason}.")
    return splits, notes
