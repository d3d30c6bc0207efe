"""One stage of training: its steps, on any number of processes, from the start or resumed."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from pvcap.errors import PvcapError
from pvcap.model import Network, ranks
from pvcap.runtime.progress import Progress, log
from pvcap.train.config import STAGES, StageConfig, TrainConfig
from pvcap.train.loading import make_loader
from pvcap.train.muon import Muon
from pvcap.train.objectives import Figures, Objective
from pvcap.train.samples import Sample, Samples, batches

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Stage:
    """A step depends on the weights, the optimiser and its number alone, so resuming is exact."""

    def __init__(
        self, name: str, objective: Objective, samples: Samples, config: TrainConfig
    ) -> None:
        self.name, self.steps = name, len(samples) // config.batch_size
        self.history: list[Figures] = []
        """The figures of each step so far, of this process's samples."""
        self._objective, self._samples, self._config = objective, samples, config
        self._device = objective.model.device
        self._weights = [weight for weight in objective.parameters() if weight.requires_grad]
        self._optimisers = _optimisers(objective.model, config)
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=config.precision == "fp16")

    def state(self) -> dict[str, Any]:
        """All that resuming needs, as `torch.load(weights_only=True)` takes it."""
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return parts | {"stage": self.name, "history": self.history}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.history = state["history"]
        log.info("Resuming %s after step %s.", self.name, f"{len(self.history):,}")

    def _parts(self) -> dict[str, Any]:
        return {"model": self._objective.model, "scaler": self._scaler, **self._optimisers}

    def learning_rate(self, step: int, pace: float = 1) -> float:
        """A linear rise and a cosine fall. Unlike torch's own, it takes any number of steps."""
        own: StageConfig = getattr(self._config, self.name)
        rise, peak = math.ceil(own.warm_up * self.steps), own.learning_rate * pace
        if step < rise:
            return peak * (step + 1) / rise
        left = (1 + math.cos(math.pi * (step - rise) / max(self.steps - rise, 1))) / 2
        return own.final_rate + (peak - own.final_rate) * left

    def run(self, after_step: Callable[[], None], save: Callable[[], None]) -> None:
        """Take the remaining steps. `save` is called now and then, and on SIGTERM or Ctrl-C."""
        config, remaining = self._config, range(len(self.history), self.steps)
        indices = batches(
            remaining, config.batch_size, config.accumulate, ranks.rank(), ranks.world()
        )
        loader = make_loader(self._samples, indices, config.workers, self._device.type == "cuda")
        module: Any = self._objective
        if ranks.world() > 1:  # the norms' buffers agree already
            module = DistributedDataParallel(module, broadcast_buffers=False)
        stream, saved = iter(loader), time.monotonic()
        with Progress(self.name, len(remaining)) as progress, _signals() as received:
            for step in remaining:
                with _explaining_memory():
                    self._step(
                        module, step, [next(stream).samples for _ in range(config.accumulate)]
                    )
                recent = self.history[-20:]
                shown = "reward" if self.name == "scst" else "loss"
                mean = sum(own.get(shown, 0) for own in recent) / len(recent)
                progress.advance(f"{shown} {mean:.2f}")
                after_step()
                ending = self._anywhere(bool(received))
                if ending or time.monotonic() - saved >= 60 * config.save_minutes:
                    save()
                    saved = time.monotonic()
                if ending:
                    log.warning(
                        "Stopped and saved after step %d of %s. Pass --resume.", step + 1, self.name
                    )
                    raise SystemExit(128 + max(received, default=signal.SIGTERM))

    def _step(self, module: Any, step: int, parts: list[list[Sample]]) -> None:
        config, figures = self._config, defaultdict[str, list[float]](list)
        seed = np.random.SeedSequence((config.seed, STAGES.index(self.name), step, ranks.rank()))
        torch.manual_seed(int(seed.generate_state(1)[0]))
        for part in parts:
            batch = [sample._replace(cloud=sample.cloud.to(self._device)) for sample in part]
            with module.no_sync() if ranks.world() > 1 and part is not parts[-1] else nullcontext():
                dtype = _TYPES.get(config.precision)
                with torch.autocast(self._device.type, dtype, enabled=dtype is not None):
                    loss, own = module(batch, step / self.steps)
                self._scaler.scale(loss / len(parts)).backward()
            for name, value in {"loss": loss.item(), **own}.items():
                figures[name].append(value)
        means = {name: sum(values) / len(values) for name, values in figures.items()}

        for optimiser in self._optimisers.values():
            self._scaler.unscale_(optimiser)
        norm = torch.nn.utils.clip_grad_norm_(
            self._weights, config.gradient_clip or math.inf
        ).item()
        # With fp16, the scaler finds its scale by overflowing now and then, and skips those steps.
        checked = means["loss"] + (0 if self._scaler.is_enabled() else norm)
        if self._anywhere(not math.isfinite(checked)):
            raise PvcapError(
                f"The loss or its gradient is not finite at step {step + 1} of {self.name}: "
                f"{means}. Nothing of that step was saved. Try a lower {self.name}.learning_rate."
            )
        for optimiser in self._optimisers.values():
            for group in optimiser.param_groups:
                group["lr"] = self.learning_rate(step, group["pace"])
            self._scaler.step(optimiser)
            optimiser.zero_grad()
        self._scaler.update()
        self.history.append(means)

    def _anywhere(self, here: bool) -> bool:
        """So that all processes act together."""
        return (
            bool(ranks.total(torch.tensor(float(here), device=self._device)))
            if ranks.world() > 1
            else here
        )


def _optimisers(model: Network, config: TrainConfig) -> dict[str, torch.optim.Optimizer]:
    """By their keys in a saved state. A group's `pace` multiplies the stage's learning rate."""
    paces = dict.fromkeys(("backbone", "head"), config.detector_rate)
    paces |= dict.fromkeys(("enhancement", "grounder"), config.grounding_rate)
    adam_weights, matrices = defaultdict(list), []
    for name, weight in model.named_parameters():
        part = name.partition(".")[0]
        if not weight.requires_grad:
            continue
        if config.optimiser == "muon" and part == "backbone" and weight.ndim > 1:
            matrices.append(weight)
        else:
            decay = config.weight_decay if weight.ndim > 1 else 0.0
            adam_weights[paces.get(part, 1), decay].append(weight)

    groups = [
        {"params": weights, "pace": pace, "weight_decay": decay}
        for (pace, decay), weights in adam_weights.items()
    ]
    optimisers: dict[str, torch.optim.Optimizer] = {
        "optimiser": torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
    }
    if matrices:
        group = {"params": matrices, "pace": paces["backbone"], "weight_decay": config.weight_decay}
        optimisers["muon"] = Muon([group], _TYPES.get(config.precision, torch.float32))
    return optimisers


@contextmanager
def _signals() -> Iterator[list[int]]:
    """SIGTERM and Ctrl-C are noted, so that the step can end. A second Ctrl-C acts at once."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGINT) if is_main}

    def note(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, before[signal.SIGINT])

    for number in before:
        signal.signal(number, note)
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _explaining_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_memory = isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)
        if not is_memory and "can't allocate memory" not in str(error):
            raise
        raise PvcapError(
            "A training step ran out of memory. Take each batch in more parts, as with "
            "--set accumulate=2, or cut large scans smaller with --set max_voxels=100000."
        ) from error
