"""One stage of training: its steps, on any number of processes, from the start or resumed."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from pvcap.errors import PvcapError
from pvcap.model.devices import autocast_type
from pvcap.model.ops.sparse import synchronise_batch_norms
from pvcap.model.ops.tf32 import tf32_products
from pvcap.runtime.progress import Progress, log
from pvcap.train.config import STAGES, TrainConfig
from pvcap.train.distributed import Job
from pvcap.train.loading import make_loader
from pvcap.train.objectives import BatchMetrics, Objective, StepMetrics
from pvcap.train.optimisers import learning_rate_at, make_optimisers
from pvcap.train.samples import Sample, TrainingSamples, batch_indices

_STEPS_IN_RUNNING_MEAN = 20  # of the loss or reward that the progress bar shows


class Stage:
    """The training loop.

    A step depends on the weights, the optimiser and its own number alone, so resuming is exact.

    Args:
        name: `mle`, `pseudocap` or `scst`.
        objective: What it minimises. It holds the model.
        samples: One batch of them for each step.
        config: The run's settings.
        job: The processes that share each batch.

    Attributes:
        history: The metrics of each step so far, on this process's samples.
    """

    def __init__(
        self,
        name: str,
        objective: Objective,
        samples: TrainingSamples,
        config: TrainConfig,
        job: Job,
    ) -> None:
        self.name = name
        self.num_steps = len(samples) // config.batch_size
        self.history: list[StepMetrics] = []
        self._objective = objective
        self._samples = samples
        self._config = config
        self._job = job
        self._weights = [weight for weight in objective.parameters() if weight.requires_grad]
        self._optimisers, self._lr_scales = make_optimisers(objective.model, config)
        self._scaler = torch.amp.GradScaler(job.device.type, enabled=config.precision == "fp16")

    def state_dict(self) -> dict[str, Any]:
        """All that resuming needs, in a form that `torch.load(weights_only=True)` reads."""
        states = {name: part.state_dict() for name, part in self._stateful_parts().items()}
        return states | {"stage": self.name, "history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state` that `state_dict` gave."""
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])
        self.history = state["history"]
        log.info("Resuming %s after step %s.", self.name, f"{len(self.history):,}")

    def _stateful_parts(self) -> dict[str, Any]:
        return {"model": self._objective.model, "scaler": self._scaler, **self._optimisers}

    def learning_rate(self, step: int, lr_scale: float = 1) -> float:
        """The rate at `step`, from 0, of a part whose peak is `lr_scale` times the stage's."""
        return learning_rate_at(step, self.num_steps, self._config.stage(self.name), lr_scale)

    def run(self, after_step: Callable[[], None], save: Callable[[], None]) -> None:
        """Take the remaining steps.

        Args:
            after_step: Called after each.
            save: Called every `save_minutes`, and on SIGTERM or Ctrl-C, which then end the process.
        """
        config = self._config
        job = self._job
        remaining = range(len(self.history), self.num_steps)
        indices = batch_indices(remaining, config.batch_size, config.accumulate, job)
        on_gpu = job.device.type != "cpu"
        loader = make_loader(self._samples, indices, config.workers, on_gpu)
        with _explaining_out_of_memory():  # a teacher starts at once
            batches = self._objective.labelled(
                (batch.samples_on(job.device) for batch in loader), loader.num_workers
            )
        last_save = time.monotonic()
        with (
            closing(batches),
            self._data_parallel() as module,
            Progress(self.name, len(remaining)) as progress,
            _deferred_signals() as signals,
        ):
            for step in remaining:
                with _explaining_out_of_memory(), tf32_products(job.device):
                    micro_batches = [next(batches) for _ in range(config.accumulate)]
                    self._step(module, step, micro_batches)
                progress.advance(self._running_mean())
                after_step()
                must_stop = job.any(bool(signals))
                if must_stop or time.monotonic() - last_save >= 60 * config.save_minutes:
                    save()
                    last_save = time.monotonic()
                if must_stop:
                    log.warning(
                        "Stopped and saved after step %d of %s. Pass --resume.", step + 1, self.name
                    )
                    # The shell's exit status for a process that a signal ended.
                    raise SystemExit(128 + max(signals, default=signal.SIGTERM))

    @contextmanager
    def _data_parallel(self) -> Iterator[Any]:
        """The objective, with its gradients and batch norms shared among the job's processes."""
        if self._job.world_size == 1:
            yield self._objective
            return
        synchronise_batch_norms(self._objective, self._job.sum)
        try:  # the norms' buffers agree already
            yield DistributedDataParallel(self._objective, broadcast_buffers=False)
        finally:
            synchronise_batch_norms(self._objective, None)

    def _running_mean(self) -> str:
        name = "reward" if self.name == "scst" else "loss"
        recent = self.history[-_STEPS_IN_RUNNING_MEAN:]
        return f"{name} {fmean(metrics.get(name, 0) for metrics in recent):.2f}"

    def _step(self, module: Any, step: int, micro_batches: list[list[Sample]]) -> None:
        config = self._config
        seed = np.random.SeedSequence((config.seed, STAGES.index(self.name), step, self._job.rank))
        torch.manual_seed(int(seed.generate_state(1)[0]))
        parts = self._accumulate_gradients(module, step / self.num_steps, micro_batches)

        for optimiser in self._optimisers.values():
            self._scaler.unscale_(optimiser)
        max_norm = config.gradient_clip or math.inf
        norm = torch.nn.utils.clip_grad_norm_(self._weights, max_norm)
        metrics = _mean_metrics([*parts, {"gradient_norm": norm}])
        gradient_norm = metrics.pop("gradient_norm")
        # With fp16, the scaler finds its scale by overflowing now and then, and skips those steps.
        is_finite = math.isfinite(gradient_norm) or self._scaler.is_enabled()
        if self._job.any(not (is_finite and math.isfinite(metrics["loss"]))):
            raise PvcapError(
                f"The loss or its gradient is not finite at step {step + 1} of {self.name}: "
                f"{metrics}. Nothing of that step was saved. Try a lower {self.name}.learning_rate."
            )

        for key, optimiser in self._optimisers.items():
            for group, lr_scale in zip(optimiser.param_groups, self._lr_scales[key], strict=True):
                group["lr"] = self.learning_rate(step, lr_scale)
            self._scaler.step(optimiser)
            optimiser.zero_grad()
        self._scaler.update()
        self.history.append(metrics)

    def _accumulate_gradients(
        self, module: Any, progress: float, micro_batches: list[list[Sample]]
    ) -> list[BatchMetrics]:
        """Run each part of a batch forward and back. Returns the metrics of each."""
        device = self._job.device
        dtype = autocast_type(self._config.precision, device)
        parts: list[BatchMetrics] = []
        for batch in micro_batches:
            delays_sync = self._job.world_size > 1 and batch is not micro_batches[-1]
            with module.no_sync() if delays_sync else nullcontext():
                with torch.autocast(device.type, dtype, enabled=dtype is not None):
                    loss, metrics = module(batch, progress)
                self._scaler.scale(loss / len(micro_batches)).backward()
            parts.append({"loss": loss.detach(), **metrics})
        return parts


def _mean_metrics(parts: list[BatchMetrics]) -> StepMetrics:
    """The mean of each figure over the `parts` that have it, after one wait for the device."""
    figures = [figure for metrics in parts for figure in metrics.items()]
    on_device = [value.float() for _, value in figures if isinstance(value, Tensor)]
    read = iter(torch.stack(on_device).tolist())
    values = defaultdict(list)
    for name, value in figures:
        values[name].append(next(read) if isinstance(value, Tensor) else value)
    return {name: sum(numbers) / len(numbers) for name, numbers in values.items()}


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """SIGTERM and Ctrl-C are only listed, so the step can end. A second Ctrl-C acts at once."""
    received: list[int] = []
    old_handlers = {}
    if threading.current_thread() is threading.main_thread():
        old_handlers = {code: signal.getsignal(code) for code in (signal.SIGTERM, signal.SIGINT)}

    def defer(code: int, _: object) -> None:
        received.append(code)
        if code == signal.SIGINT:
            signal.signal(signal.SIGINT, old_handlers[signal.SIGINT])

    for code in old_handlers:
        signal.signal(code, defer)
    try:
        yield received
    finally:
        for code, handler in old_handlers.items():
            signal.signal(code, handler)


@contextmanager
def _explaining_out_of_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch's CPU allocator raises a plain RuntimeError, so only its text tells.
        is_typed = isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)
        if not is_typed and "can't allocate memory" not in str(error):
            raise
        raise PvcapError(
            "A training step ran out of memory. Take each batch in more parts, as with "
            "--set accumulate=2, or cut large scans smaller with --set max_voxels=100000."
        ) from error
