"""Which scans are for training, and which are held out. No room is ever on both sides."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pvcap.db.groups import checksum
from pvcap.db.tables import SceneTable
from pvcap.errors import first_few, pluralise

_MIN_SIGNATURE_POINTS = 1000  # with fewer, a scan is never taken for a copy of another


def room_of(scan: str) -> str:
    """Return the name of the room that the scan called `scan` shows.

    ScanNet scans a room up to several times: scene0000_00 and scene0000_01 are one room.
    """
    return re.sub(r"(?<=\d\d\d)_\d\d$", "", scan)


def point_signatures(scenes: SceneTable) -> list[str]:
    """Make for each scan a checksum that its copies share, whatever their names, labels and extras.

    Args:
        scenes: A database's scene table.

    Returns:
        Checksums of the number of points and the sides of their box, to the millimetre. A scan
        with too few points to be told by those gets an empty string.
    """
    assert scenes.room is not None
    # `room` is the centre and then the sizes, in metres, of the box of each scan's points.
    box_sides = np.sort(scenes.room[:, 3:].astype(float), axis=1).round(3).tolist()
    return [
        checksum([num_points, sides]) if num_points >= _MIN_SIGNATURE_POINTS else ""
        for num_points, sides in zip(scenes.points.tolist(), box_sides, strict=True)
    ]


def rooms_of(
    names: Sequence[str], signatures: Sequence[str], known_rooms: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Group scans into rooms, by their names, by their points, and by what their dataset says.

    Args:
        names: The scans' names.
        signatures: Their `point_signatures`.
        known_rooms: The room of each scan for which the dataset names one.

    Returns:
        The name of each scan's room.
    """
    parent = {room_of(name): room_of(name) for name in names}  # a union-find forest

    def find_root(room: str) -> str:
        while parent[room] != room:
            room = parent[room]
        return room

    dataset_rooms = [(known_rooms or {}).get(name, "") for name in names]
    for keys in (signatures, dataset_rooms):  # scans with the same key show the same room
        first_room_by_key: dict[str, str] = {}
        for name, key in zip(names, keys, strict=True):
            if key:
                first_room = first_room_by_key.setdefault(key, room_of(name))
                parent[find_root(room_of(name))] = find_root(first_room)
    return {name: find_root(room_of(name)) for name in names}


def assign_splits(
    is_labelled: Mapping[str, bool],
    known_splits: Mapping[str, str],
    hold_out: float,
    has_train_list: bool,
    room_by_scan: Mapping[str, str] | None = None,
    missing_room_list: str | None = None,
) -> tuple[dict[str, str], list[str]]:
    """Decide each scan's split.

    Args:
        is_labelled: For every scan, by name, whether its objects are known. If not, it is in test.
        known_splits: The splits that the dataset or the user gives. It may name absent scans.
        hold_out: The share of the rooms to validate on, if no scan is marked for validation.
        has_train_list: Whether `known_splits` names every room that is meant for training.
        room_by_scan: The result of `rooms_of`. By default, only names tell rooms apart.
        missing_room_list: The file that would tell rooms apart, if the dataset lacks it. Then
            none is held out, since its rescans might be trained on.

    Returns:
        Each scan's split, and notes on what was decided.
    """
    merged_rooms = {room_of(scan): room for scan, room in (room_by_scan or {}).items()}

    def find_room(scan: str) -> str:
        return merged_rooms.get(room_of(scan), room_of(scan))

    split_of_room = {find_room(scan): "train" for scan in known_splits}
    for scan, split in known_splits.items():
        if split != "train":
            split_of_room[find_room(scan)] = split
    has_val = any(
        labelled and split_of_room.get(find_room(scan)) == "val"
        for scan, labelled in is_labelled.items()
    )
    unlisted_split = "train"
    if has_train_list:
        unlisted_split = "test" if has_val else "val"

    splits = {}
    moved_with_room = []
    unlisted = []
    for scan, labelled in is_labelled.items():
        split = known_splits.get(scan, "train")
        if not labelled:
            split = "test"
        elif split == "train" and find_room(scan) in split_of_room:
            split = split_of_room[find_room(scan)]
            if split != "train":
                moved_with_room.append(scan)
        elif split == "train" and has_train_list:
            split = unlisted_split
            unlisted.append(scan)
        splits[scan] = split

    notes = []
    if moved_with_room:
        notes.append(
            f"Held out, because another scan of the same room is: {first_few(moved_with_room)}."
        )
    if unlisted:
        notes.append(
            f"In no split list, so put in {unlisted_split} and not trained on: "
            f"{first_few(unlisted)}."
        )
    if missing_room_list:
        outcome = "a room may be in two splits"
        if "val" not in splits.values():
            outcome = "no validation scans were chosen"
        notes.append(
            f"Nothing says which scans show the same room, so {outcome}. "
            f"Put the dataset's {missing_room_list} in its folder."
        )
    elif "val" not in splits.values():
        train_scans = [scan for scan, split in splits.items() if split == "train"]
        val_scans, hold_out_notes = _hold_out_rooms(train_scans, find_room, hold_out)
        splits |= dict.fromkeys(val_scans, "val")
        notes += hold_out_notes
    return splits, notes


def _hold_out_rooms(
    train_scans: list[str], find_room: Callable[[str], str], share: float
) -> tuple[list[str], list[str]]:
    """The scans of a `share` of the rooms, but never of every room, and notes on the choice."""
    if not train_scans:
        return [], []
    # By checksum, so that the choice barely changes as scans are added.
    rooms = sorted({find_room(scan) for scan in train_scans}, key=checksum)
    num_wanted = max(1, round(share * len(rooms))) if share > 0 else 0
    val_rooms = set(rooms[: min(num_wanted, len(rooms) - 1)])
    if not val_rooms:
        reason = "one room cannot be split" if num_wanted else "none were asked for"
        return [], [f"There are no validation scans: {reason}."]
    val_scans = [scan for scan in train_scans if find_room(scan) in val_rooms]
    note = (
        f"No scan here is marked for validation, so {pluralise(len(val_rooms), 'whole room')} of "
        f"{len(rooms)} ({pluralise(len(val_scans), 'scan')}) became the val split: "
        f"{first_few(sorted(val_rooms))}."
    )
    return val_scans, [note]
