"""The training batches of `benchmarks.mixer_worth`, under each way of mixing.

For one seed, every condition draws the same scans in the same order, and moves and recolours them
alike. So two conditions differ in their mixing alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pvcap.augment import AugmentConfig, MixConfig, Mixer, augment
from pvcap.db import Store
from pvcap.label_names import NYU40, SCANNET20
from pvcap.model import ModelConfig
from pvcap.model.inputs import prepare_scene
from pvcap.model.records import SceneTensors
from pvcap.scene import Scene

SCANS_PER_STEP = 2
"""Mix3D merges two scans, so every condition takes two."""
IGNORED = len(SCANNET20)
"""The training id of a point whose label ScanNet's segmentation benchmark does not score."""

_TRAINING_ID_OF_LABEL = np.array(
    [SCANNET20.index(name) if name in SCANNET20 else IGNORED for name in NYU40]
)
_MAX_BRIGHTNESS_CHANGE = 0.3  # as a share
_MAX_TINT = 0.1  # the largest further change in one colour channel, as a share
_HIDE_COLOUR = 0.2  # the chance that a scan is shown grey

# These tell apart the random streams that are drawn from one seed.
_ORDER_STREAM = 1
_AUGMENT_STREAM = 2
_PASTE_STREAM = 3
_MERGE_STREAM = 4


class Condition(NamedTuple):
    """One way of mixing."""

    merge_probability: float = 0.0
    """The chance that a step's two scans are merged into one scene, as in Mix3D."""
    paste: MixConfig | None = None
    """How objects are pasted into a scan, if they are."""
    paste_probability: float = 1.0
    """With `paste`, the chance that a scan gains objects."""


class Sample(NamedTuple):
    """One scene of N points, as the network takes it."""

    scene: SceneTensors
    """Its points and its true objects."""
    labels: Tensor
    """(N,) each point's index in `SCANNET20`, or `IGNORED`."""

    @classmethod
    def of(cls, scene: Scene, config: ModelConfig) -> "Sample":
        """A `scene` with NYU40 labels, for a network with this `config`."""
        labels = _TRAINING_ID_OF_LABEL[scene.semantic]
        return cls(prepare_scene(scene, config), torch.from_numpy(labels))


class Batches:
    """An endless stream of batches. A batch depends on the seed and its step alone.

    Args:
        db: The database.
        scans: The names of the scans to train on. Pasted objects come from these alone.
        condition: How to mix them.
        config: The network's settings.
        seed: Seeds every random choice.
    """

    def __init__(
        self, db: Store, scans: Sequence[str], condition: Condition, config: ModelConfig, seed: int
    ) -> None:
        self._scenes = [db[name] for name in scans]
        self._condition = condition
        self._config = config
        self._seed = seed
        self._mixer = None
        if condition.paste is not None:
            self._mixer = Mixer(db, condition.paste.updated({"scans": scans, "seed": seed}))

    def __getitem__(self, step: int) -> list[Sample]:
        indices = range(step * SCANS_PER_STEP, (step + 1) * SCANS_PER_STEP)
        samples = [Sample.of(self.scene(index), self._config) for index in indices]
        rng = self._rng(_MERGE_STREAM, step)
        if rng.random() < self._condition.merge_probability:
            return [merge(samples, self._config.voxel, rng)]
        return samples

    def scene(self, index: int) -> Scene:
        """The scan at `index` in the stream, with any pasted objects, moved and recoloured."""
        epoch, position = divmod(index, len(self._scenes))
        order = self._rng(_ORDER_STREAM, epoch).permutation(len(self._scenes))
        scene = self._scenes[order[position]]
        gains_objects = self._rng(_PASTE_STREAM, index).random() < self._condition.paste_probability
        if self._mixer is not None and gains_objects:
            scene = self._mixer.paste(scene, index)
        rng = self._rng(_AUGMENT_STREAM, index)
        return _recolour(augment(scene, AugmentConfig(), rng), rng)

    def _rng(self, stream: int, index: int) -> np.random.Generator:
        return np.random.default_rng((self._seed, stream, index))


def _recolour(scene: Scene, rng: np.random.Generator) -> Scene:
    """Change a scene's brightness and tint, or now and then hide its colour."""
    if scene.rgb is None or rng.random() < _HIDE_COLOUR:
        return replace(scene, rgb=None)
    brightness = rng.uniform(-_MAX_BRIGHTNESS_CHANGE, _MAX_BRIGHTNESS_CHANGE)
    gains = 1 + brightness + rng.uniform(-_MAX_TINT, _MAX_TINT, 3)
    rgb = np.minimum(scene.rgb * gains.astype(np.float32), 255)
    return replace(scene, rgb=rgb.astype(np.uint8))


def merge(samples: Sequence[Sample], voxel_size: float, rng: np.random.Generator) -> Sample:
    """Lay scenes over each other, as Mix3D does (Nekrasov et al., 2021).

    Each is centred on its mean point, and shifted on every axis by up to half of the way to its
    bounds. Nothing is removed where they meet. Points keep the inputs of their own scene, so
    `height` is still above their own floor.

    Args:
        samples: Scenes that have been augmented one by one.
        voxel_size: The side of an input voxel, in metres.
        rng: The generator to draw the shifts with.
    """
    xyz = []
    boxes = []
    object_of_point = []
    num_objects = 0
    for scene, _ in samples:
        centre = scene.xyz.mean(0)
        centred = scene.xyz - centre
        shift = torch.from_numpy(rng.uniform(centred.amin(0), centred.amax(0)) / 2).float()
        xyz.append(centred + shift)
        boxes.append(torch.cat([scene.boxes[:, :3] - centre + shift, scene.boxes[:, 3:]], 1))
        rows = scene.object_of_point
        object_of_point.append(torch.where(rows >= 0, rows + num_objects, rows))
        num_objects += len(scene.boxes)

    points = torch.cat(xyz)
    origin = points.amin(0)
    merged = SceneTensors(
        origin=origin,
        xyz=points,
        cells=((points - origin) / voxel_size).int(),
        features=torch.cat([sample.scene.features for sample in samples]),
        object_of_point=torch.cat(object_of_point),
        boxes=torch.cat(boxes),
        classes=torch.cat([sample.scene.classes for sample in samples]),
    )
    return Sample(merged, torch.cat([sample.labels for sample in samples]))
