"""What the supervised stages minimise on a batch.

A pseudo frame is a mixed scene, whose objects a frozen teacher model captions. A part of the model
is one of its top-level modules, such as `captioner`.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping

import torch
from torch import Tensor, nn

from pvcap.model import Network
from pvcap.model.devices import autocast_type
from pvcap.model.losses import compute_losses
from pvcap.model.ops.upload import upload
from pvcap.train.config import TrainConfig
from pvcap.train.pseudocap.ahead import label_ahead
from pvcap.train.pseudocap.teacher import Teacher
from pvcap.train.samples import Sample

StepMetrics = dict[str, float]
"""The losses and other figures of one step, by name."""
BatchMetrics = Mapping[str, Tensor | float]
"""Those of one batch. A figure may be a float32 scalar on the device, to be read later."""
Batches = Generator[list[Sample], None, None]
"""A stage's batches. Closing it ends the processes that prepare them."""


class Objective(nn.Module, ABC):
    """A stage's loss for `model`.

    It reaches every weight that it trains, on any batch, so that no process is left waiting.
    """

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model

    @abstractmethod
    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, BatchMetrics]:
        """The loss on `batch`, and metrics to log. The stage's `progress` runs from 0 to 1."""

    def labelled(self, batches: Batches, workers: int) -> Batches:
        """The `batches` with any labels that `forward` needs, made by so many `workers`."""
        return batches

    def _zero_loss(self, *parts: str) -> Tensor:
        """A 0 that depends on these parts of the model, where it has them."""
        first_values = [
            weight.flatten()[:1]
            for name, weight in self.model.named_parameters()
            if name.partition(".")[0] in parts
        ]
        if not first_values:
            return torch.zeros((), device=self.model.device)
        return 0 * torch.cat(first_values).sum()


class SupervisedObjective(Objective):
    """Detection, captioning and grounding. Pseudo frames take their captions from a teacher.

    Args:
        model: It is put in training mode.
        config: The losses' weights.
        teacher: None if there are no pseudo frames, or if they have captions already.
        is_first_stage: Whether the language heads wait for the detector, as `config.mle` says.
    """

    def __init__(
        self, model: Network, config: TrainConfig, teacher: Teacher | None, is_first_stage: bool
    ) -> None:
        super().__init__(model.train().requires_grad_(True))
        if config.detector_rate == 0:
            for part in (model.backbone, model.head):
                part.eval().requires_grad_(False)
        if config.finetune.enabled:  # a few scans would spoil the norms' running statistics
            model.backbone.eval()
            model.head.eval()
        self._config = config
        self._teacher = teacher
        self._captions_from = config.mle.captions_from if is_first_stage else 0
        self._grounding_from = config.mle.grounding_from if is_first_stage else 0

    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, BatchMetrics]:
        """The weighted loss on `batch` at this `progress`, and its unweighted terms."""
        config = self._config
        self.model.head.set_training_progress(progress)
        teacher_metrics = self._teacher_metrics(batch)
        captions = [sample.captions for sample in batch]
        if progress < self._captions_from:
            captions = [[()] * len(sample.captions) for sample in batch]
        queries = [sample.queries for sample in batch] if progress >= self._grounding_from else []
        scenes = [sample.scene for sample in batch]
        partial_labels = [sample.partial_labels for sample in batch if sample.partial_labels]
        losses = compute_losses(self.model, scenes, captions, queries, partial_labels)

        # `place` and `subject` are grounding's losses. Any name not here is a detection loss.
        weights = {
            "caption": config.caption_weight,
            "place": config.grounding_weight,
            "subject": config.grounding_weight,
        }
        terms = [loss.float() for loss in losses.values()]
        unused_parts = []
        if "caption" not in losses:
            unused_parts += ["captioner", "neighbours"]
        if "place" not in losses:
            unused_parts += ["grounder", "enhancement"]
        factors = [weights.get(name, config.detection_weight) for name in losses]
        stacked = torch.stack([*terms, self._zero_loss(*unused_parts)])
        total = (stacked * upload([*factors, 1.0], self.model.device)).sum()
        return total, dict(zip(losses, stacked.detach(), strict=False)) | teacher_metrics

    def labelled(self, batches: Batches, workers: int) -> Batches:
        """The `batches` with the teacher's captions, which so many `workers` check."""
        if self._teacher is None:
            return batches
        dtype = autocast_type(self._config.precision, self.model.device)
        return label_ahead(self._teacher, batches, workers, dtype)

    def _teacher_metrics(self, batch: list[Sample]) -> StepMetrics:
        """The share of the pseudo frames' objects that have a caption."""
        frames = [sample for sample in batch if sample.is_pseudo]
        has_caption = [bool(tokens) for frame in frames for tokens in frame.captions]
        return {"teacher_kept": sum(has_caption) / len(has_caption)} if has_caption else {}
