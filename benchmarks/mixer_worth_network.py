"""The network of `benchmarks.mixer_worth`, which detects and segments, and its training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.mixer_worth_batches import IGNORED, Batches, Sample
from pvcap.label_names import SCANNET20
from pvcap.labels import LabelSet
from pvcap.metrics.records import Predictions
from pvcap.model import ModelConfig
from pvcap.model.devices import autocast_type
from pvcap.model.inference.detection import detect
from pvcap.model.voxelcapnet import VoxelCapNet
from pvcap.text import Vocabulary
from pvcap.train.config import TrainConfig
from pvcap.train.optimisers import learning_rate_at, make_optimisers
from pvcap.train.presets import indoor, tiny


def training_config(voxel_size: float, learning_rate: float, precision: str) -> TrainConfig:
    """The `indoor` preset's optimiser and detection head, on the `tiny` preset's SparseUNet.

    Args:
        voxel_size: The side of an input voxel, in metres.
        learning_rate: The peak rate.
        precision: `bf16` or `float32`.
    """
    model = {
        "voxel": voxel_size,
        "inputs": ("colour", "normal", "height"),
        "normals": "given",
        "backbone": tiny().model.backbone.model_dump(),
        "head": {"width": 64, "views": 1},
    }
    mle = {"learning_rate": learning_rate}
    return indoor().updated({"model": model, "mle": mle, "precision": precision})


class SegmentingDetector(VoxelCapNet):
    """A detector that also gives each voxel one of ScanNet's 20 labels.

    Args:
        config: The backbone and the detection head.
        label_set: The classes that it detects.
    """

    def __init__(self, config: ModelConfig, label_set: LabelSet) -> None:
        super().__init__(config, label_set, Vocabulary([]))
        self.segmenter = nn.Linear(self.backbone.width, len(SCANNET20))

    def loss(self, batch: Sequence[Sample]) -> Tensor:
        """The detection head's losses on a `batch`, plus the mean cross-entropy of its points."""
        scenes = [sample.scene for sample in batch]
        output = self(scenes)
        targets = self.detection_targets(scenes, output)
        losses = self.head.losses(output, targets, self.head.assign(output, targets))

        # A voxel's points share its logits, so it is enough to count their labels.
        voxels = output.backbone_output
        labels = torch.cat([sample.labels for sample in batch])
        shape = len(voxels.xyz), IGNORED + 1
        label_counts = _count_pairs(voxels.voxel_of_point, labels, shape)[:, :IGNORED]
        log_probs = self.segmenter(voxels.features).float().log_softmax(1)
        cross_entropy = -(label_counts * log_probs).sum() / label_counts.sum().clamp(min=1)
        return cross_entropy + sum(losses.values())

    @torch.no_grad()
    def predict(self, sample: Sample) -> tuple[Predictions, np.ndarray]:
        """A `sample`'s boxes, and (20, 20) counts of its points by true and predicted label."""
        output, (found,) = detect(self, [sample.scene])
        voxels = output.backbone_output
        predicted = self.segmenter(voxels.features).argmax(1)[voxels.voxel_of_point]
        confusion = _count_pairs(sample.labels, predicted, (IGNORED + 1, IGNORED))[:IGNORED]
        return Predictions(found.boxes, found.class_scores, [""] * len(found)), confusion.numpy()


def _count_pairs(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> Tensor:
    """A table of this `shape`: how often each pair of a row and a column occurs."""
    num_rows, num_columns = shape
    cells = rows.long() * num_columns + columns
    return torch.bincount(cells, minlength=num_rows * num_columns).view(shape)


def fit(model: SegmentingDetector, batches: Batches, config: TrainConfig, num_steps: int) -> None:
    """Train a model on the CPU, and leave it ready to predict.

    Args:
        model: The network, which is changed.
        batches: The batch of each step.
        config: The optimiser, its schedule and the precision.
        num_steps: How many steps to take.
    """
    optimisers, _ = make_optimisers(model, config)
    dtype = autocast_type(config.precision, torch.device("cpu"))
    model.train()
    for step in range(num_steps):
        batch = batches[step]
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            loss = model.loss(batch)
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), config.gradient_clip, error_if_nonfinite=True)
        for optimiser in optimisers.values():
            for group in optimiser.param_groups:
                group["lr"] = learning_rate_at(step, num_steps, config.mle)
            optimiser.step()
    model.eval()
