"""Hooks into a training run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pvcap.model import Network
    from pvcap.train.evaluate import Evaluation


class Callback:
    """Pass instances to `train`, and override the methods that you need.

    Of a job's processes, only the main one calls them. `stage` is `mle`, `pseudocap` or `scst`,
    and steps count from 1 within each stage.
    """

    def on_stage_start(self, stage: str, first_step: int, model: "Network") -> None:
        """Before `model` takes the `first_step` of `stage`, which is above 1 if it was resumed."""

    def on_step(self, stage: str, step: int, metrics: dict[str, float]) -> None:
        """After a `step` of `stage`. The `metrics` are `loss`, its terms and `learning_rate`."""

    def on_validation(self, stage: str, step: int, evaluation: "Evaluation") -> None:
        """After the `evaluation` that follows a `step` of `stage`. See its `scores`."""

    def on_stage_end(self, stage: str) -> None:
        """When `stage` has finished, has failed or was stopped."""
