"""One stage of training, on Lightning."""

import logging
import math
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import lightning.pytorch as lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch import Tensor
from torch.utils.data import DataLoader

from pvcap.errors import PvcapError
from pvcap.model import VoxelCapNet
from pvcap.model.heads import CAGroupHead
from pvcap.model.teacher import Teacher
from pvcap.progress import Progress
from pvcap.train.presets import TrainConfig
from pvcap.train.samples import Sample, Samples

History = list[dict[str, float]]
"""The losses at each step."""

_WARM_UP = 0.1  # of the steps


def run_stage(
    model: VoxelCapNet, samples: Samples, config: TrainConfig, stage: str, teacher: Teacher | None
) -> History:
    """Train `model` in place on all of `samples`. `teacher` captions the pseudo frames."""
    device, steps = model.device, len(samples) // config.batch_size
    on_gpu = device.type == "cuda"
    workers = min(8, (os.cpu_count() or 1) - 1) if on_gpu else 0
    loader = DataLoader(
        samples,
        config.batch_size,
        collate_fn=list,
        num_workers=workers if config.workers is None else config.workers,
        pin_memory=on_gpu,
        generator=torch.Generator(),
    )
    with _quiet(), Progress(stage, steps) as progress:
        module = _Stage(model.train(), config, stage, teacher, steps, progress)
        trainer = lightning.Trainer(
            accelerator=device.type,
            devices=[device.index or 0] if on_gpu else 1,
            plugins=[LightningEnvironment()],
            max_epochs=1,
            gradient_clip_val=config.gradient_clip,
            barebones=True,
        )
        with _plain_signals():
            trainer.fit(module, loader)
    model.to(device).eval()
    return module.history


@contextmanager
def _quiet() -> Iterator[None]:
    """Without Lightning's banners and tips."""
    logger = logging.getLogger("lightning.pytorch")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _plain_signals() -> Iterator[None]:
    """Lightning exits on Ctrl-C and ignores it from then on, and reports SIGTERM as success."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as exit_:
        if not isinstance(exit_.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, on_interrupt)
        raise KeyboardInterrupt from None


class _Stage(lightning.LightningModule):
    def __init__(
        self,
        model: VoxelCapNet,
        config: TrainConfig,
        stage: str,
        teacher: Teacher | None,
        steps: int,
        progress: Progress,
    ) -> None:
        super().__init__()
        self.model, self.history = model, History()
        self._config, self._stage, self._teacher = config, stage, teacher
        self._steps, self._progress = steps, progress

    def transfer_batch_to_device(self, batch: Any, device: torch.device, index: int) -> Any:
        return [sample._replace(cloud=sample.cloud.to(device)) for sample in batch]

    def training_step(self, batch: list[Sample], step: int) -> Tensor:
        if isinstance(self.model.head, CAGroupHead):
            self.model.head.anneal(step / self._steps)
        pseudo = [sample for sample in batch if sample.pseudo]
        if self._teacher is not None and pseudo:
            labels = self._teacher.label([sample.cloud for sample in pseudo])
            for sample, kept in zip(pseudo, labels, strict=True):
                for row, (tokens, _) in kept.items():
                    sample.sentences[row] = tokens

        losses = self.model.losses([s.cloud for s in batch], [s.sentences for s in batch])
        values = torch.stack(list(losses.values()))
        weights = [1.0 if name == "caption" else self._config.detection_weight for name in losses]
        self.history.append(dict(zip(losses, values.tolist(), strict=True)))
        if not math.isfinite(sum(self.history[-1].values())):
            raise PvcapError(
                f"The loss is not finite at step {step + 1} of {self._stage}: {self.history[-1]}. "
                f"Try a lower {self._stage}.learning_rate."
            )
        recent = self.history[-20:]
        self._progress.advance(f"loss {sum(sum(r.values()) for r in recent) / len(recent):.2f}")
        return values @ values.new_tensor(weights)

    def configure_optimizers(self) -> Any:
        parameters = list(self.model.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [p for p in parameters if p.ndim > 1]},
            {"params": [p for p in parameters if p.ndim == 1], "weight_decay": 0},
        ]
        optimiser = torch.optim.AdamW(
            groups,
            getattr(self._config, self._stage).learning_rate,
            betas=(0.9, 0.99),
            weight_decay=self._config.weight_decay,
            fused=True,
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, self._one_cycle)
        return [optimiser], [{"scheduler": schedule, "interval": "step"}]

    def _one_cycle(self, step: int) -> float:
        """A linear rise and a cosine fall. Unlike torch's own, it takes any number of steps."""
        rise = math.ceil(_WARM_UP * self._steps)
        if step < rise:
            return (step + 1) / rise
        return (1 + math.cos(math.pi * (step - rise) / max(self._steps - rise, 1))) / 2
