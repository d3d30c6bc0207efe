"""Which scans are for training, and which are held out."""

import re
from collections.abc import Mapping

from pvcap.db.groups import checksum
from pvcap.errors import count, some


def room_of(scan: str) -> str:
    """ScanNet scans a room up to several times: scene0000_00 and scene0000_01 are one room."""
    return re.sub(r"(?<=\d\d\d)_\d\d$", "", scan)


def assign_splits(
    labelled: Mapping[str, bool], known: Mapping[str, str], hold_out: float, train_listed: bool
) -> tuple[dict[str, str], list[str]]:
    """Each scan's split, and notes on what was decided. No room is in training and held out.

    With `train_listed`, `known` names every room that is meant for training.
    """
    held_rooms = {room_of(scan): split for scan, split in known.items() if split != "train"}
    of_room = {room_of(scan): "train" for scan in known} | held_rooms
    has_val = any(labelled[scan] and of_room.get(room_of(scan)) == "val" for scan in labelled)
    others = "train" if not train_listed else "test" if has_val else "val"

    splits, moved, unlisted = {}, list[str](), list[str]()
    for scan, has_labels in labelled.items():
        split = known.get(scan, "train")
        if not has_labels:
            split = "test"
        elif split == "train":
            split = of_room.get(room_of(scan), others)
            if split != "train":
                (moved if room_of(scan) in of_room else unlisted).append(scan)
        splits[scan] = split
    notes = []
    if moved:
        notes.append(f"Held out, because another scan of the same room is: {some(moved)}.")
    if unlisted:
        notes.append(f"In no split list, so put in {others} and not trained on: {some(unlisted)}.")
    if "val" in splits.values():
        return splits, notes

    # By checksum, so that the choice barely changes as scans are added.
    rooms = sorted({room_of(s) for s in splits if splits[s] == "train"}, key=checksum)
    wanted = max(1, round(hold_out * len(rooms))) if hold_out > 0 else 0
    held = set(rooms[: min(wanted, len(rooms) - 1)])
    scans = [scan for scan in splits if splits[scan] == "train" and room_of(scan) in held]
    splits |= dict.fromkeys(scans, "val")
    if held:
        notes.append(
            f"No scan here is marked for validation, so {count(len(held), 'whole room')} of "
            f"{len(rooms)} ({count(len(scans), 'scan')}) became the val split: "
            f"{some(sorted(held))}."
        )
    elif rooms:
        reason = "one room cannot be split" if wanted else "none were asked for"
        notes.append(f"There are no validation scans: {reason}.")
    return splits, notes
