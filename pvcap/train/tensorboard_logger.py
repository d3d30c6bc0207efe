"""A run's curves and sample captions, for TensorBoard."""

import html
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from pvcap.metrics import match_boxes
from pvcap.train.evaluate import Evaluation
from pvcap.train.objectives import Figures

_SAMPLES = 8


class TensorBoardLogger:
    def __init__(self, folder: Path, first_step: int) -> None:
        """What a killed run logged from `first_step` on is dropped."""
        self._writer = SummaryWriter(str(folder), purge_step=first_step)

    def step(self, step: int, figures: Figures) -> None:
        for name, value in figures.items():
            self._writer.add_scalar(f"train/{name}", value, step)

    def validation(self, step: int, evaluation: Evaluation) -> None:
        """The scores, and the first few matched captions, each with one of its references."""
        for name, value in evaluation.scores.items():
            self._writer.add_scalar(f"{evaluation.split}/{name}", value, step)
        samples = [
            f"model: {said.captions[row]}\ntruth: {captions[0].text}"
            for said, truth in zip(evaluation.predictions, evaluation.truths, strict=True)
            for row, captions in zip(
                match_boxes(said.boxes, truth.boxes, 0.25),
                truth.caption_rows(evaluation.corpus),
                strict=True,
            )
            if row >= 0 and captions and evaluation.corpus
        ]
        if text := html.escape("\n\n".join(samples[:_SAMPLES])):
            self._writer.add_text("captions", f"<pre>{text}</pre>", step)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
