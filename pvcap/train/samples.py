"""The stream of training samples."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset

from pvcap.augment import augment
from pvcap.db import Store
from pvcap.db.frames import TEACHER_CORPUS
from pvcap.metrics.splits import described_scans
from pvcap.model.inputs import Cloud, cropped, prepare
from pvcap.model.network import Query
from pvcap.scene import Caption, Objects, Scene
from pvcap.text import without_colours
from pvcap.text.erasing import erased
from pvcap.train.config import STAGES, TrainConfig


class Sample(NamedTuple):
    cloud: Cloud
    sentences: list[tuple[str, ...]]
    """The tokens to learn for each object. Empty for one that has no caption."""
    pseudo: bool
    colourless: bool
    sources: list[tuple[str, int]]
    """Each object's scan and id."""
    names: list[str]
    queries: list[Query]
    """For the grounding head. A teacher's captions are none: they need not single anything out."""


def an_epoch(
    db: Store, config: TrainConfig, stage: str, corpus: str | None
) -> list[tuple[int, int | None]]:
    """Its samples: each a scan's row, and which group of its sentences, or None for all."""
    rows = db.split("train")
    if stage == "scst":  # it has nothing to learn from a scan without sentences
        rows = described_scans(db, rows, corpus)
    elif config.epoch == "sentences" and (described := described_scans(db, rows, corpus)):
        sizes = {row: len(_sentences(db.objects(row), corpus)) for row in described}
        return [(r, k) for r, n in sizes.items() for k in range(-(-n // config.sentences))]
    return [(row, None) for row in rows]


def _sentences(objects: Objects, corpus: str | None) -> list[Caption]:
    return [caption for caption in objects.caption_table if caption.corpus == corpus]


@cache
def _keep_freed_memory() -> None:
    """glibc would hand each sample's arrays back, and faulting them in again takes as long."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(-3, 32 << 20)  # M_MMAP_THRESHOLD
        mallopt(-1, 256 << 20)  # M_TRIM_THRESHOLD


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
        self._epoch = an_epoch(db, config, stage, corpus)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Sample:
        _keep_freed_memory()
        config, random = self._config, np.random.default_rng((*self._seed, 1, index))
        pseudo = self._frame is not None and random.random() < config.pseudocap.probability
        if pseudo:
            assert self._frame is not None
            scene = self._frame(index)
        else:
            scene = self._scan(*divmod(index, len(self._epoch)))
        scene = augment(scene, config.augment, random)
        if config.drop_points:
            kept = round(len(scene.xyz) * (1 - random.uniform(0, config.drop_points)))
            scene = scene.with_points(random.choice(len(scene.xyz), max(kept, 1), replace=False))
        # Hidden as a scan would lack them: colour is then mid-grey, and normals are estimated.
        colourless = random.random() < config.hide_colour or scene.rgb is None
        normal = None if random.random() < config.hide_normals else scene.normal
        scene = replace(scene, rgb=None if colourless else scene.rgb, normal=normal)
        cloud, rows = cropped(prepare(scene, config.model), config.max_voxels, random.random())

        sentences, queries = [], list[Query]()
        captions = scene.objects.caption_rows(TEACHER_CORPUS if pseudo else self._corpus)
        for place, row in enumerate(rows):
            choices = [caption.tokens for caption in captions[row]]
            if colourless:
                choices = list(filter(None, map(without_colours, choices)))
            sentences.append(choices[random.integers(len(choices))] if choices else ())
            queries += [(place, tokens) for tokens in choices if tokens]
        objects, asked = scene.objects, list[Query]()
        if config.model.grounding.enabled and not pseudo:
            for k in random.permutation(len(queries))[: config.sentences]:
                (place, tokens), row = queries[k], rows[queries[k][0]]
                names = objects.names[row], scene.label_set.classes[objects.classes[row]]
                asked.append((place, erased(tokens, names, config.erasing, random)))
        sources, raw = [objects.source[r] for r in rows], [objects.names[r] for r in rows]
        return Sample(cloud, sentences, pseudo, colourless, sources, raw, asked)

    def _scan(self, epoch: int, turn: int) -> Scene:
        order = np.random.default_rng((*self._seed, 2, epoch)).permutation(len(self._epoch))
        row, group = self._epoch[order[turn]]
        scene, size = self._db.read(row, ordered=False), self._config.sentences
        if group is None:
            return scene
        table = _sentences(scene.objects, self._corpus)
        shuffled = np.random.default_rng((*self._seed, 3, epoch, row)).permutation(len(table))
        own = tuple(table[k] for k in shuffled[group * size : (group + 1) * size])
        return replace(scene, objects=replace(scene.objects, caption_table=own))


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
