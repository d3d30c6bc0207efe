"""Callbacks that log a run's curves and sample captions."""

import html
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from pvcap.metrics import match_boxes
from pvcap.model import Network
from pvcap.train.callbacks import Callback
from pvcap.train.evaluate import Evaluation

_MAX_SAMPLE_CAPTIONS = 8  # that TensorBoard shows for each validation
_MATCH_IOU = 0.25  # a caption is shown if its box overlaps a true one by more


class TensorBoardLogger(Callback):
    """Writes each stage's events under `folder`. Every run has one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_stage_start(self, stage: str, first_step: int, model: Network) -> None:
        """Open the log of `stage` for any `model`, and drop what it has from `first_step` on."""
        self._writer = SummaryWriter(str(self._folder / stage), purge_step=first_step)

    def on_step(self, stage: str, step: int, metrics: dict[str, float]) -> None:
        """Log the `metrics` of this `step` of `stage`."""
        for name, value in metrics.items():
            self._writer.add_scalar(f"train/{name}", value, step)

    def on_validation(self, stage: str, step: int, evaluation: Evaluation) -> None:
        """Log the scores of `evaluation` at this `step` of `stage`, and a few of its captions."""
        for name, value in evaluation.scores.items():
            self._writer.add_scalar(f"{evaluation.split}/{name}", value, step)
        text = "\n\n".join(_captions_beside_references(evaluation)[:_MAX_SAMPLE_CAPTIONS])
        if text:
            self._writer.add_text("captions", f"<pre>{html.escape(text)}</pre>", step)
        self._writer.flush()

    def on_stage_end(self, stage: str) -> None:
        """Close the log of `stage`."""
        self._writer.close()


class WandbLogger(Callback):
    """Sends the losses and the scores to Weights & Biases, in a section for each stage.

    Args:
        run: What `wandb.init` returned. It is left open.
    """

    def __init__(self, run: Any) -> None:
        self._run = run

    def on_stage_start(self, stage: str, first_step: int, model: Network) -> None:
        """Plot `stage` against its own steps, whatever its `first_step` and `model`."""
        self._run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")

    def on_step(self, stage: str, step: int, metrics: dict[str, float]) -> None:
        """Log the `metrics` of this `step` of `stage`."""
        values = {"step": step} | metrics
        self._run.log({f"{stage}/{name}": value for name, value in values.items()})

    def on_validation(self, stage: str, step: int, evaluation: Evaluation) -> None:
        """Log the scores of `evaluation` at this `step` of `stage`."""
        scores = {f"{evaluation.split}_{name}": value for name, value in evaluation.scores.items()}
        self.on_step(stage, step, scores)


def _captions_beside_references(evaluation: Evaluation) -> list[str]:
    """For each described object that was found, its caption and one of its references."""
    if evaluation.corpus is None:
        return []
    pairs = []
    for predictions, objects in zip(evaluation.predictions, evaluation.truths, strict=True):
        matches = match_boxes(predictions.boxes, objects.boxes, _MATCH_IOU)
        for row, references in zip(matches, objects.caption_rows(evaluation.corpus), strict=True):
            if row >= 0 and references:
                pairs.append(f"model: {predictions.captions[row]}\ntruth: {references[0].text}")
    return pairs
