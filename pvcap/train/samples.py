"""The stream of training samples."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset

from pvcap.augment import augment
from pvcap.db import Store
from pvcap.db.frames import TEACHER_CORPUS
from pvcap.metrics.splits import described_scans
from pvcap.model.inputs import Cloud, cropped, prepare
from pvcap.scene import Scene
from pvcap.text import without_colours
from pvcap.train.config import STAGES, TrainConfig


class Sample(NamedTuple):
    cloud: Cloud
    sentences: list[tuple[str, ...]]
    """The tokens to learn for each object. Empty for one that has no caption."""
    pseudo: bool
    colourless: bool
    sources: list[tuple[str, int]]
    """Each object's scan and id."""


def scans_for(db: Store, stage: str, corpus: str | None) -> list[int]:
    """SCST has nothing to learn from a scan without sentences."""
    return described_scans(db, db.split("train"), corpus) if stage == "scst" else db.split("train")


class Samples(Dataset[Sample]):
    """Sample i depends on the seed, the stage and i alone, however many workers draw them.

    The training scans come in a new order each epoch. In PseudoCap, a pseudo frame takes a
    scan's place with the set probability.
    """

    def __init__(
        self,
        db: Store,
        config: TrainConfig,
        corpus: str | None,
        stage: str,
        length: int,
        frame: Callable[[int], Scene] | None = None,
    ) -> None:
        if stage == "scst":  # its rewards come from the sentences as they were written
            config = config.updated({"augment": {"mirror": 0}, "hide_colour": 0})
        self._db, self._config, self._corpus, self._frame = db, config, corpus, frame
        self._seed, self._length = (config.seed, STAGES.index(stage)), length
        self.scans = scans_for(db, stage, corpus)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Sample:
        config, random = self._config, np.random.default_rng((*self._seed, 1, index))
        pseudo = self._frame is not None and random.random() < config.pseudocap.probability
        if pseudo:
            assert self._frame is not None
            scene = self._frame(index)
        else:
            epoch, turn = divmod(index, len(self.scans))
            order = np.random.default_rng((*self._seed, 2, epoch)).permutation(self.scans)
            scene = self._db[order[turn]]
        scene = augment(scene, config.augment, random)
        # Hidden as a scan would lack them: colour is then mid-grey, and normals are estimated.
        colourless = random.random() < config.hide_colour or scene.rgb is None
        normal = None if random.random() < config.hide_normals else scene.normal
        scene = replace(scene, rgb=None if colourless else scene.rgb, normal=normal)
        cloud, rows = cropped(prepare(scene, config.model), config.max_voxels, random.random())

        sentences = []
        captions = scene.objects.caption_rows(TEACHER_CORPUS if pseudo else self._corpus)
        for row in rows:
            choices = [caption.tokens for caption in captions[row]]
            if colourless:
                choices = list(filter(None, map(without_colours, choices)))
            sentences.append(choices[random.integers(len(choices))] if choices else ())
        return Sample(
            cloud, sentences, pseudo, colourless, [scene.objects.source[row] for row in rows]
        )


def batches(steps: range, size: int, parts: int, rank: int, world: int) -> Iterator[list[int]]:
    """This process's samples: `parts` batches for each step, which has `size` in all."""
    for step in steps:
        own = list(range(step * size + rank, (step + 1) * size, world))
        yield from (own[part::parts] for part in range(parts))


class StoredFrames:
    """A frame store as an endless stream, reshuffled on each pass."""

    def __init__(self, frames: Store, seed: int) -> None:
        self._frames, self._seed = frames, seed
        self._pass, self._order = -1, np.empty(0, np.int64)

    def __call__(self, index: int) -> Scene:
        number, turn = divmod(index, len(self._frames))
        if number != self._pass:
            random = np.random.default_rng((self._seed, number))
            self._pass, self._order = number, random.permutation(len(self._frames))
        return self._frames[self._order[turn]]
