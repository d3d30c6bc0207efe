"""The stream of training samples.

A pseudo frame is a scene mixed from the training scans, whose objects a teacher model captions.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch.utils.data import Dataset

from pvcap.augment import Mixer, augment
from pvcap.db import Store
from pvcap.db.frame_captions import TEACHER_CORPUS
from pvcap.metrics.splits import described_scans
from pvcap.model.inputs import crop_scene, prepare_scene
from pvcap.model.losses import GroundingQuery, PartialLabels
from pvcap.model.records import SceneTensors
from pvcap.runtime.memory import keep_freed_memory
from pvcap.scene import Caption, Objects, Scene
from pvcap.text import without_colours
from pvcap.text.erasing import erased
from pvcap.train.config import STAGES, TrainConfig
from pvcap.train.corpora import Corpora, captions_by_object
from pvcap.train.distributed import Job

# These tell apart the random streams that are drawn from one seed.
_SAMPLE_STREAM = 1
_SCAN_ORDER_STREAM = 2
_SENTENCE_ORDER_STREAM = 3


class Sample(NamedTuple):
    """One augmented scan or pseudo frame, with K objects."""

    scene: SceneTensors
    """Its points and its true objects."""
    captions: list[tuple[str, ...]]
    """The tokens to learn for each object. Empty for one that has no caption."""
    is_pseudo: bool
    """Whether it is a pseudo frame."""
    is_colourless: bool
    """Whether its colour is hidden or absent, so that no caption may name a colour."""
    sources: list[tuple[str, int]]
    """The scan and the id that each object came from."""
    names: list[str]
    """Each object's raw name."""
    queries: list[GroundingQuery]
    """For the grounding head. A pseudo frame has none: its captions need not single things out."""
    partial_labels: PartialLabels | None = None
    """In fine-tuning, which of the model's classes its objects and its background may be of."""


class EpochItem(NamedTuple):
    """What one sample of an epoch is made of."""

    scan: int
    """The scan's row in the database."""
    sentence_group: int | None
    """Which group of its sentences, or None for all of them."""


def epoch_items(db: Store, config: TrainConfig, stage: str, corpora: Corpora) -> list[EpochItem]:
    """The samples of one epoch, in a fixed order.

    Args:
        db: The database, whose `train` split is used.
        config: The run's settings.
        stage: The stage's name.
        corpora: Whose sentences are learned.
    """
    scans = db.split("train")
    if stage == "scst":  # it has nothing to learn from a scan without sentences
        return [EpochItem(scan, None) for scan in described_scans(db, scans, corpora[0])]
    items = []
    for scan in scans if config.epoch == "sentences" else ():
        num_groups = math.ceil(len(_captions_in(db.objects(scan), corpora)) / config.sentences)
        items += [EpochItem(scan, group) for group in range(num_groups)]
    return items or [EpochItem(scan, None) for scan in scans]


def make_mixer(db: Store, config: TrainConfig) -> Mixer:
    """The mixer of the training scans of `db`, for a run of this `config`."""
    return Mixer(db, config.mix.updated({"seed": config.mix.seed + config.seed}))


def _captions_in(objects: Objects, corpora: Corpora) -> list[Caption]:
    table = objects.caption_table
    return [caption for caption in table if caption.corpus in corpora and caption.has_single_target]


class TrainingSamples(Dataset[Sample]):
    """A stage's samples. Sample i depends on the seed, the stage and i alone, in any process.

    The training scans come in a new order each epoch.

    Args:
        db: The database, whose `train` split is used.
        config: The run's settings.
        corpora: Whose sentences are learned.
        stage: The stage's name.
        length: How many samples there are, over all epochs.
        make_frame: From an index to a pseudo frame. If it is given, a frame takes a scan's place
            with the chance `pseudocap.probability`.
    """

    def __init__(
        self,
        db: Store,
        config: TrainConfig,
        corpora: Corpora,
        stage: str,
        length: int,
        make_frame: Callable[[int], Scene] | None = None,
    ) -> None:
        if stage == "scst":  # its rewards come from the sentences as they were written
            config = config.updated({"augment": {"mirror": 0}, "hide_colour": 0})
        self._db = db
        self._config = config
        self._corpora = corpora
        self._make_frame = make_frame
        self._seed = config.seed, STAGES.index(stage)
        self._length = length
        self._epoch_items = epoch_items(db, config, stage, corpora)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Sample:
        keep_freed_memory()
        config = self._config
        rng = np.random.default_rng((*self._seed, _SAMPLE_STREAM, index))
        if self._make_frame is not None and rng.random() < config.pseudocap.probability:
            is_pseudo = True
            scene = self._make_frame(index)
        else:
            is_pseudo = False
            scene = self._read_scan(index)
        scene = self._degrade(augment(scene, config.augment, rng), rng)
        tensors = prepare_scene(scene, config.model)
        tensors, kept_objects = crop_scene(tensors, config.max_voxels, rng.random())
        objects = scene.objects.take(np.array(kept_objects, int))

        choices = []  # for each object, the sentences that it may learn
        for captions in captions_by_object(
            objects, (TEACHER_CORPUS,) if is_pseudo else self._corpora
        ):
            sentences = [caption.tokens for caption in captions]
            if scene.rgb is None:
                sentences = list(filter(None, map(without_colours, sentences)))
            choices.append(sentences)
        chosen = [options[rng.integers(len(options))] if options else () for options in choices]
        queries = []
        if config.model.grounding.enabled and not is_pseudo:
            queries = self._draw_queries(choices, objects, scene, rng)
        return Sample(
            scene=tensors,
            captions=chosen,
            is_pseudo=is_pseudo,
            is_colourless=scene.rgb is None,
            sources=list(objects.source),
            names=list(objects.names),
            queries=queries,
        )

    def _read_scan(self, index: int) -> Scene:
        epoch, position = divmod(index, len(self._epoch_items))
        scan_rng = np.random.default_rng((*self._seed, _SCAN_ORDER_STREAM, epoch))
        scan, group = self._epoch_items[scan_rng.permutation(len(self._epoch_items))[position]]
        scene = self._db.read(scan, ordered=False)
        if group is None:
            return scene
        captions = _captions_in(scene.objects, self._corpora)
        sentence_rng = np.random.default_rng((*self._seed, _SENTENCE_ORDER_STREAM, epoch, scan))
        size = self._config.sentences
        in_group = sentence_rng.permutation(len(captions))[group * size : (group + 1) * size]
        caption_table = tuple(captions[row] for row in in_group)
        return replace(scene, objects=replace(scene.objects, caption_table=caption_table))

    def _degrade(self, scene: Scene, rng: np.random.Generator) -> Scene:
        """Now and then take away what a user's scan may lack: points, colour or normals."""
        config = self._config
        if config.drop_points:
            num_kept = round(len(scene.xyz) * (1 - rng.uniform(0, config.drop_points)))
            scene = scene.with_points(rng.choice(len(scene.xyz), max(num_kept, 1), replace=False))
        rgb = None if rng.random() < config.hide_colour else scene.rgb
        normal = None if rng.random() < config.hide_normals else scene.normal
        return replace(scene, rgb=rgb, normal=normal)

    def _draw_queries(
        self,
        sentences: list[list[tuple[str, ...]]],
        objects: Objects,
        scene: Scene,
        rng: np.random.Generator,
    ) -> list[GroundingQuery]:
        """Up to `config.sentences` of the objects' sentences, with some words erased."""
        pool = [
            GroundingQuery(row, tokens)
            for row, object_sentences in enumerate(sentences)
            for tokens in object_sentences
            if tokens
        ]
        queries = []
        for index in rng.permutation(len(pool))[: self._config.sentences]:
            row, tokens = pool[index]
            # The object's raw name and its class's name.
            names = objects.names[row], scene.label_set.classes[objects.classes[row]]
            queries.append(GroundingQuery(row, erased(tokens, names, self._config.erasing, rng)))
        return queries


def batch_indices(steps: range, batch_size: int, num_parts: int, job: Job) -> Iterator[list[int]]:
    """The samples that this process loads.

    Args:
        steps: The steps that remain.
        batch_size: The samples of one step, over all processes.
        num_parts: How many lists to yield for each step.
        job: The processes that share each batch.
    """
    for step in steps:
        indices = job.share(list(range(step * batch_size, (step + 1) * batch_size)))
        yield from (indices[part::num_parts] for part in range(num_parts))


class StoredFrames:
    """A store of `frames` as an endless stream, which `seed` shuffles afresh on each pass."""

    def __init__(self, frames: Store, seed: int) -> None:
        self._frames = frames
        self._seed = seed
        self._pass_number = -1
        self._order = np.empty(0, np.int64)

    def __call__(self, index: int) -> Scene:
        """The frame at `index` in the stream."""
        pass_number, position = divmod(index, len(self._frames))
        if pass_number != self._pass_number:
            rng = np.random.default_rng((self._seed, pass_number))
            self._pass_number = pass_number
            self._order = rng.permutation(len(self._frames))
        return self._frames[self._order[position]]
