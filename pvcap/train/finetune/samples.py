"""The samples of fine-tuning: training scans, some with pasted objects, and simulated rooms."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from pvcap.db import Store
from pvcap.labels import LabelSet
from pvcap.model.losses import PartialLabels
from pvcap.scene import Scene
from pvcap.synth.simulation import SimulationSettings, simulate_scene
from pvcap.train.config import TrainConfig
from pvcap.train.corpora import Corpora
from pvcap.train.finetune.classes import ClassCover
from pvcap.train.samples import Sample, TrainingSamples, make_mixer

SCORED_ROOMS_SEED = 1 << 40
"""The simulator's seed for the rooms that are scored. No database is likely to have it."""

_TRAINING_ROOMS_SEED = SCORED_ROOMS_SEED + 1  # the run's seed is added
_SIMULATED_CORPUS = "scanrefer"  # the corpus that the simulator files its sentences under
_PASTE_STREAM = 4  # tells this random stream from those of `pvcap.train.samples`


class FineTuningSamples(TrainingSamples):
    """A stage's samples, with the model's classes. Simulated rooms are spread evenly among them.

    A room is simulated when it is needed, in less time than the network takes over it. Its
    sentences keep the language heads in step with the detector, unless the database has its own.

    Args:
        db: The database, whose `train` split is used.
        config: The run's settings.
        corpora: Whose sentences are learned.
        stage: The stage's name. Only `mle` has simulated rooms and pasted objects.
        length: How many samples there are, over all epochs.
        make_frame: As for `TrainingSamples`.
        label_set: The model's, with any new classes.
    """

    def __init__(
        self,
        db: Store,
        config: TrainConfig,
        corpora: Corpora,
        stage: str,
        length: int,
        make_frame: Callable[[int], Scene] | None = None,
        *,
        label_set: LabelSet,
    ) -> None:
        super().__init__(db, config, corpora or (_SIMULATED_CORPUS,), stage, length, make_frame)
        self._has_own_sentences = bool(corpora)
        self._cover = ClassCover(label_set, db)
        self._num_classes = len(label_set.classes)
        self._simulated_share = config.finetune.simulated if stage == "mle" else 0
        self._mixer = make_mixer(db, config) if stage == "mle" and config.finetune.pasted else None

    def __getitem__(self, index: int) -> Sample:
        sample = super().__getitem__(index)
        classes = sample.scene.classes.numpy()
        if self._is_simulated(index):  # its labels are complete, and are the model's own
            one_hot = classes[:, None] == np.arange(self._num_classes)
            labels = PartialLabels(one_hot, background=np.zeros(self._num_classes, bool))
            return sample._replace(partial_labels=labels)
        model_classes = list(map(self._cover.model_class, classes.tolist(), sample.names))
        return sample._replace(
            scene=sample.scene._replace(classes=torch.tensor(model_classes, dtype=torch.int64)),
            partial_labels=self._cover.partial_labels(classes),
        )

    def _num_simulated_before(self, index: int) -> int:
        return math.floor(index * self._simulated_share)

    def _is_simulated(self, index: int) -> bool:
        return self._num_simulated_before(index + 1) > self._num_simulated_before(index)

    def _read_scan(self, index: int) -> Scene:
        if self._is_simulated(index):
            return self._simulate(index)
        scene = super()._read_scan(index - self._num_simulated_before(index))
        rng = np.random.default_rng((*self._seed, _PASTE_STREAM, index))
        if self._mixer is None or rng.random() >= self._config.finetune.pasted:
            return scene
        rgb = scene.rgb if "rgb" in self._db.pasteable_arrays else None
        return self._mixer.paste(replace(scene, rgb=rgb, extras={}), index)

    def _simulate(self, index: int) -> Scene:
        scene = simulate_scene(SimulationSettings(_TRAINING_ROOMS_SEED + self._config.seed), index)
        if self._has_own_sentences:
            return replace(scene, objects=replace(scene.objects, caption_table=()))
        return scene
