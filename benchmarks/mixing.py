"""The mixer, from a store on disk, beside the same method in plain NumPy on arrays in memory."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from benchmarks.timing import Row, compare
from pvcap.augment import Mixer
from pvcap.db import Store

_FRAMES = 300


class PlainMixer:
    """The strongest plain version: with all cropped beforehand, a frame only places and copies."""

    def __init__(self, db: Store, floor_classes: tuple[str, ...]) -> None:
        self.rooms, self.objects, self.floor_classes = [], defaultdict(list), floor_classes
        for scene in (db[row] for row in db.split("train")):
            arrays = scene.xyz, scene.rgb, scene.normal, scene.semantic
            bare = np.isin(scene.semantic, scene.label_set.background)
            limits = scene.xyz.min(axis=0), scene.xyz.max(axis=0)
            self.rooms.append(([array[bare] for array in arrays], *limits))
            objects = scene.objects
            for id_, box, category in zip(objects.ids, objects.boxes, objects.classes, strict=True):
                cropped = [array[scene.instance == id_] for array in arrays]
                self.objects[scene.label_set.classes[category]].append((cropped, box))

    def frame(self, index: int) -> list[np.ndarray]:
        random = np.random.default_rng(index)
        background, low, high = self.rooms[random.integers(len(self.rooms))]
        pieces, boxes = [[*background, np.full(len(background[0]), -1, np.int32)]], np.empty((0, 6))
        for name in random.permutation(list(self.objects)):
            (xyz, *rest), box = self.objects[name][random.integers(len(self.objects[name]))]
            centre = random.uniform(low, high)
            if name in self.floor_classes:
                centre[2] = box[2]
            if (np.abs(boxes[:, :3] - centre) < (boxes[:, 3:] + box[3:]) / 2).all(axis=1).any():
                continue
            moved = xyz + (centre - box[:3]).astype(np.float32)
            pieces.append([moved, *rest, np.full(len(xyz), len(boxes), np.int32)])
            boxes = np.vstack([boxes, [*centre, *box[3:]]])
        return [*map(np.concatenate, zip(*pieces, strict=True)), boxes]


def rows(db: Store) -> Iterator[Row]:
    mixer = Mixer(db)
    plain = PlainMixer(db, mixer.floor_classes)

    def ours() -> None:
        for index in range(_FRAMES):
            mixer.frame(index)

    def peer() -> None:
        for index in range(_FRAMES):
            plain.frame(index)

    row = compare("", ours, "plain NumPy, cropped beforehand, in memory", peer, per=_FRAMES)
    sizes = [(len(frame.xyz), len(frame.objects)) for frame in map(mixer.frame, range(_FRAMES))]
    points, objects = np.mean(sizes, axis=0)
    yield row._replace(work=f"Mix a frame of {points:,.0f} points and {objects:.0f} objects")
