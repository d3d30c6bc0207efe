"""Sentences about real or simulated rooms, with the true boxes, names and colours of those rooms.

A folder of real rooms holds:

- `boxes/SCAN_aligned_bbox.npy`: ScanRefer's boxes, whose last column is the object id.
- `names/SCAN.json`: ScanNet's raw names, by object id.
- `scannet_attributes.json`: for each scan, `colors`: mean RGB from 0 to 1, by object id.
"""

import ast
import csv
import json
import random
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pvcap.db import open_store
from pvcap.text import tokenize

REFERIT3D_MAX_TOKENS = 24
NUM_FOLDS = 4


class Room(NamedTuple):
    """The arguments of a scene graph, and where they came from."""

    scan: str
    """The scan's name."""
    ids: list[int]
    """Each object's id in the data set."""
    names: list[str]
    """Each object's name."""
    boxes: np.ndarray
    """(K, 6) centres and sizes."""
    colours: np.ndarray
    """(K, 3) mean RGB from 0 to 255."""


class Example(NamedTuple):
    """A sentence and the object that it means."""

    corpus: str
    """'nr3d', 'sr3d', 'scanrefer' or 'simulated'."""
    room: Room
    """The room that it is about."""
    row: int
    """The object's row in that room."""
    text: str
    """The sentence as it was written."""
    tokens: tuple[str, ...]
    """The corpus's tokens."""
    passes_filter: bool = True
    """Whether ReferIt3D scores it: it names its object's class, in at most 24 tokens."""
    is_hard: bool = False
    """ReferIt3D's split: whether its object has more than one distractor."""
    kind: str = ""
    """Sr3D's type of relation."""


@cache
def _colour_table(folder: Path) -> dict[str, dict[str, list[list[float]]]]:
    return json.loads((folder / "scannet_attributes.json").read_bytes())


@cache
def read_room(folder: Path, scan: str) -> Room:
    """Read the room named `scan` from a `folder` of real rooms."""
    table = np.load(folder / "boxes" / f"{scan}_aligned_bbox.npy")
    names = json.loads((folder / "names" / f"{scan}.json").read_bytes())
    table = table[table[:, 7] < len(names)]  # one scan lists its objects twice
    ids = table[:, 7].astype(int).tolist()
    colours = 255 * np.array(_colour_table(folder)[scan]["colors"])[ids]
    return Room(scan, ids, [names[id_] for id_ in ids], table[:, :6], colours)


def read_examples(folder: Path, path: Path) -> Iterator[Example]:
    """Read ReferIt3D's CSV or ScanRefer's JSON at `path`, about the real rooms in `folder`."""
    if path.suffix == ".json":
        for record in json.loads(path.read_bytes()):
            room = read_room(folder, record["scene_id"])
            if int(record["object_id"]) in room.ids:
                row = room.ids.index(int(record["object_id"]))
                yield Example("scanrefer", room, row, record["description"], tuple(record["token"]))
        return
    with path.open(newline="", encoding="utf-8") as file:
        for record in csv.DictReader(file):
            room = read_room(folder, record["scan_id"])
            tokens = tuple(ast.literal_eval(record["tokens"]))
            names_class = record["mentions_target_class"].lower() == "true"
            yield Example(
                corpus=record["dataset"],
                room=room,
                row=room.ids.index(int(record["target_id"])),
                text=record["utterance"],
                tokens=tokens,
                passes_filter=names_class and len(tokens) <= REFERIT3D_MAX_TOKENS,
                is_hard=int(record["stimulus_id"].split("-")[2]) > 2,
                kind=record.get("coarse_reference_type", ""),
            )


def read_simulated(database: Path, split: str, num_rooms: int) -> Iterator[Example]:
    """Read the sentences of the first `num_rooms` rooms in a `split` of a simulated `database`."""
    store = open_store(database)
    for index in store.split(split)[:num_rooms]:
        scene = store[index]
        objects = scene.objects
        rows = objects.rows_of(scene.instance)
        colours = np.array([scene.rgb[rows == row].mean(axis=0) for row in range(len(objects))])
        room = Room(scene.name, objects.ids.tolist(), list(objects.names), objects.boxes, colours)
        for row, sentences in enumerate(objects.captions):
            for text in sentences:
                yield Example("simulated", room, row, text, tokenize(text))


def room_number(example: Example) -> str:
    """Return the name of an `example`'s room, which may have been scanned several times."""
    return example.room.scan.split("_")[0]


def fold_of(example: Example) -> int:
    """Return which of `NUM_FOLDS` folds an `example`'s room is in."""
    return zlib.crc32(room_number(example).encode()) % NUM_FOLDS


def is_held_out(example: Example) -> bool:
    """Return whether an `example` is in the quarter of the rooms that a trial fit leaves out."""
    return fold_of(example) == 0


def moved_examples(examples: Sequence[Example], copies: int) -> list[list[Example]]:
    """Move each of `examples` to up to `copies` random namesakes in the others' rooms."""
    chooser = random.Random(0)
    by_name = defaultdict(list)
    for example in {example.room.scan: example for example in examples}.values():
        for row, name in enumerate(example.room.names):
            by_name[name].append((room_number(example), example.room, row))
    moved = []
    for example in examples:
        number = room_number(example)
        namesakes = by_name[example.room.names[example.row]]
        elsewhere = [namesake for namesake in namesakes if namesake[0] != number]
        chosen = chooser.sample(elsewhere, min(copies, len(elsewhere)))
        moved.append([example._replace(room=room, row=row) for _, room, row in chosen])
    return moved


def print_share(title: str, outcomes: Sequence[float]) -> None:
    """Print a `title` and the mean of some `outcomes` as a percentage, with its 95% interval."""
    if outcomes:
        error = 196 * np.std(outcomes) / np.sqrt(len(outcomes))
        print(f"{title}: {100 * np.mean(outcomes):.1f} ± {error:.1f} of {len(outcomes):,}")
