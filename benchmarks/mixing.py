"""The mixer, from a store on disk, beside the same method in plain NumPy on arrays in memory."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from benchmarks import floors
from benchmarks.timing import Row, compare
from pvcap.augment import MixConfig, Mixer
from pvcap.db import Store
from pvcap.scene import Scene

_FRAMES = 300


class PlainMixer:
    """The paper's method on scenes in memory. At its strongest, all is cropped beforehand."""

    def __init__(self, db: Store, floor_classes: tuple[str, ...]) -> None:
        self.rooms, self.objects, self.floor_classes = [], defaultdict(list), floor_classes
        self.cropped = cache(self.crop)
        for scene in (db[row] for row in db.split("train")):
            self.rooms.append((scene, scene.xyz.min(axis=0), scene.xyz.max(axis=0)))
            objects = scene.objects
            for id_, box, category in zip(objects.ids, objects.boxes, objects.classes, strict=True):
                self.objects[scene.label_set.classes[category]].append((scene, int(id_), box))

    @staticmethod
    def crop(scene: Scene, id_: int | None) -> list[np.ndarray]:
        bare = id_ is None
        mask = (
            np.isin(scene.semantic, scene.label_set.background) if bare else scene.instance == id_
        )
        return [array[mask] for array in (scene.xyz, scene.rgb, scene.normal, scene.semantic)]

    def uncropped_frame(self, index: int) -> list[np.ndarray]:
        return self.frame(index, self.crop)

    def frame(self, index: int, crop: Callable | None = None) -> list[np.ndarray]:
        random, crop = np.random.default_rng(index), crop or self.cropped
        room, low, high = self.rooms[random.integers(len(self.rooms))]
        background = crop(room, None)
        pieces, boxes = [[*background, np.full(len(background[0]), -1, np.int32)]], np.empty((0, 6))
        for name in random.permutation(list(self.objects)):
            scene, id_, box = self.objects[name][random.integers(len(self.objects[name]))]
            centre = random.uniform(low, high)
            if name in self.floor_classes:
                centre[2] = box[2]
            if (np.abs(boxes[:, :3] - centre) < (boxes[:, 3:] + box[3:]) / 2).all(axis=1).any():
                continue
            xyz, *rest = crop(scene, id_)
            moved = xyz + (centre - box[:3]).astype(np.float32)
            pieces.append([moved, *rest, np.full(len(xyz), len(boxes), np.int32)])
            boxes = np.vstack([boxes, [*centre, *box[3:]]])
        return [*map(np.concatenate, zip(*pieces, strict=True)), boxes]


def rows(db: Store) -> Iterator[Row]:
    plain = PlainMixer(db, Mixer(db).floor_classes)
    scenes = [db[row] for row in db.split("train")[:10]]

    def repeat(function: Callable[[int], object], times: int = _FRAMES) -> Callable[[], None]:
        return lambda: deque(map(function, range(times)), 0).clear()

    for mode in ("paper", "plausible"):
        mixer = Mixer(db, MixConfig(mode=mode))
        peer = "The paper mode in plain NumPy, cropped beforehand, in memory"
        row = compare("", repeat(mixer.frame), peer, repeat(plain.frame), per=_FRAMES)
        frames = map(mixer.frame, range(_FRAMES))
        sizes = [
            (len(f.xyz), len(f.objects), sum(a.nbytes for a in f.arrays.values())) for f in frames
        ]
        points, objects, size = np.mean(sizes, axis=0)
        yield row._replace(
            work=f"Mix a {mode} frame of {points:,.0f} points, {objects:.0f} objects",
            floor=floors.copying(size),
        )
        peer = "The same, cropping by mask as it goes"
        yield compare(
            "The same", repeat(mixer.frame), peer, repeat(plain.uncropped_frame), per=_FRAMES
        )

        def paste(index: int, mixer: Mixer = mixer) -> None:
            mixer.paste(scenes[index % len(scenes)], index)

        points = np.mean([len(scene.xyz) for scene in scenes])
        yield compare(
            f"Paste into a scene of {points:,.0f} points, {mode}", repeat(paste, 50), per=50
        )
