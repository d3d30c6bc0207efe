"""What the supervised stages minimise on a batch.

A pseudo frame is a mixed scene, whose objects a frozen teacher model captions. A part of the model
is one of its top-level modules, such as `captioner`.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from pvcap.model import Network
from pvcap.model.losses import compute_losses
from pvcap.text import without_colours
from pvcap.train.config import TrainConfig
from pvcap.train.pseudocap.teacher import Teacher
from pvcap.train.samples import Sample

StepMetrics = dict[str, float]
"""The losses and other figures of one step, by name."""


class Objective(nn.Module, ABC):
    """A stage's loss for `model`.

    It reaches every weight that it trains, on any batch, so that no process is left waiting.
    """

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model

    @abstractmethod
    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, StepMetrics]:
        """The loss on `batch`, and metrics to log. The stage's `progress` runs from 0 to 1."""

    def _zero_loss(self, *parts: str) -> Tensor:
        """A 0 that depends on these parts of the model, where it has them."""
        total = torch.zeros((), device=self.model.device)
        for name, weight in self.model.named_parameters():
            if name.partition(".")[0] in parts:
                total = total + weight.flatten()[0]
        return 0 * total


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

    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, StepMetrics]:
        """The weighted loss on `batch` at this `progress`, and its unweighted terms."""
        config = self._config
        self.model.head.set_training_progress(progress)
        teacher_metrics = self._caption_pseudo_frames(batch)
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
        total = sum(
            loss * weights.get(name, config.detection_weight) for name, loss in losses.items()
        )
        if "caption" not in losses:
            total = total + self._zero_loss("captioner", "neighbours")
        if "place" not in losses:
            total = total + self._zero_loss("grounder", "enhancement")
        assert isinstance(total, Tensor)
        values = torch.stack([loss.float() for loss in losses.values()]).tolist() if losses else []
        return total, dict(zip(losses, values, strict=True)) | teacher_metrics

    def _caption_pseudo_frames(self, batch: list[Sample]) -> StepMetrics:
        """Put the teacher's captions into the samples. Returns the share of objects with one."""
        frames = [sample for sample in batch if sample.is_pseudo]
        if self._teacher is not None and frames:
            scenes = [frame.scene for frame in frames]
            labels = self._teacher.label(scenes, [frame.names for frame in frames])
            for frame, caption_of_object in zip(frames, labels, strict=True):
                for row, caption in caption_of_object.items():
                    frame.captions[row] = caption.tokens
                    if frame.is_colourless:
                        frame.captions[row] = without_colours(caption.tokens) or ()
        has_caption = [bool(tokens) for frame in frames for tokens in frame.captions]
        return {"teacher_kept": sum(has_caption) / len(has_caption)} if has_caption else {}
