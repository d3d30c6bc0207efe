"""The stream of training samples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset

from pvcap.augment import augment
from pvcap.db import Store
from pvcap.db.frames import TEACHER_CORPUS
from pvcap.model.inputs import Cloud, prepare
from pvcap.scene import Scene
from pvcap.train.presets import STAGES, TrainConfig


class Sample(NamedTuple):
    cloud: Cloud
    sentences: list[tuple[str, ...]]
    """The tokens to learn for each object. Empty for one that has no caption."""
    pseudo: bool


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
        self._db, self._config, self._corpus, self._frame = db, config, corpus, frame
        self._seed, self._length = (config.seed, STAGES.index(stage)), length
        self._scans = db.split("train")

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Sample:
        random = np.random.default_rng((*self._seed, 1, index))
        pseudo = self._frame is not None and random.random() < self._config.pseudocap.probability
        if pseudo:
            assert self._frame is not None
            scene = self._frame(index)
        else:
            epoch, turn = divmod(index, len(self._scans))
            order = np.random.default_rng((*self._seed, 2, epoch)).permutation(self._scans)
            scene = self._db[order[turn]]
        scene = augment(scene, self._config.augment, random)
        sentences = [
            rows[random.integers(len(rows))].tokens if rows else ()
            for rows in scene.objects.caption_rows(TEACHER_CORPUS if pseudo else self._corpus)
        ]
        return Sample(prepare(scene, self._config.model), sentences, pseudo)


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
