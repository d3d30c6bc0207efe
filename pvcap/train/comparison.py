"""A model's scores before and after a run that started from a checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pvcap import metrics
from pvcap.metrics.detection import DetectionAccumulator
from pvcap.metrics.tables import column_title, format_rows
from pvcap.model import Network
from pvcap.runtime.progress import track
from pvcap.synth.simulation import SimulationSettings, simulate_scene
from pvcap.train.config import TrainConfig
from pvcap.train.evaluate import Evaluation
from pvcap.train.finetune.samples import SCORED_ROOMS_SEED
from pvcap.train.predictions import predict_scan

GroupedScores = dict[str, dict[str, float]]
"""Scores from 0 to 100: by what was scored, and then by keys such as `map@0.5`."""

_SHOWN_KEYS = ("map@0.25", "map@0.5", "cider@0.5", "acc@0.5")
_SIMULATED = "simulated rooms"
_MAX_FORGETTING = 5  # points of mAP@0.25 on the simulated rooms. A smaller fall may be chance.


class ScoreChange(NamedTuple):
    """One score, before and after."""

    subject: str
    """What was scored, such as `val scans`."""
    key: str
    """The score, such as `map@0.5`."""
    before: float
    """The starting model's, from 0 to 100."""
    after: float
    """The trained model's."""


@dataclass(frozen=True)
class Comparison:
    """The scores that the starting and the trained model both have. It prints as a table."""

    changes: list[ScoreChange]
    """A row for each."""
    split: str
    """The database's split that was scored."""
    headline_key: str
    """The score that picks the best weights."""

    @classmethod
    def of(cls, before: GroupedScores, after: GroupedScores, evaluation: Evaluation) -> Self:
        """Pair the scores `before` and `after`. `evaluation` is the trained model's."""
        changes = [
            ScoreChange(subject, key, before[subject][key], value)
            for subject, scores in after.items()
            for key, value in scores.items()
            if key in before.get(subject, {}) and key in _SHOWN_KEYS
        ]
        return cls(changes, evaluation.split, evaluation.headline[0])

    def warnings(self, best: Path) -> list[str]:
        """What became worse. `best` is the file of the best weights."""
        warnings = []
        for subject, key, before, after in self.changes:
            fall = f"{key} on the {subject} fell from {before:.1f} to {after:.1f}"
            if (subject, key) == (_scans(self.split), self.headline_key) and after < before:
                warnings.append(
                    f"The trained model is worse than the one that it started from: {fall}. "
                    f"{best} has the best weights, which may be the starting ones."
                )
            if (subject, key) == (_SIMULATED, "map@0.25") and before - after > _MAX_FORGETTING:
                warnings.append(
                    f"The model has forgotten some of what it knew: {fall}. "
                    "Try a lower mle.learning_rate, or a higher finetune.simulated."
                )
        return warnings

    def __str__(self) -> str:
        rows = [
            {
                "scored on": subject,
                "score": column_title(key),
                "before": before,
                "after": after,
                "change": f"{after - before:+.2f}",
            }
            for subject, key, before, after in self.changes
        ]
        table = format_rows(rows, "table")
        if self.split != "train":
            return table
        return f"{table}\nThe model trained on those scans, so they cannot show that it is better."


def scores_to_compare(model: Network, evaluation: Evaluation, config: TrainConfig) -> GroupedScores:
    """A model's scores. In fine-tuning, also those of each class and of some simulated rooms.

    Args:
        model: In evaluation mode.
        evaluation: Its scores on the database.
        config: The run's settings.
    """
    subject = _scans(evaluation.split)
    scores = {subject: evaluation.scores}
    if not config.finetune.enabled:
        return scores
    for row in evaluation.result.per_class():
        scores[f"{subject}: {row['class']}"] = {"map@0.25": row["map@0.25"]}
    if config.finetune.scored_rooms:
        scores[_SIMULATED] = _score_simulated_rooms(model, config.finetune.scored_rooms)
    return scores


def _scans(split: str) -> str:
    return f"{split} scans"


def _score_simulated_rooms(model: Network, count: int) -> dict[str, float]:
    """Detection of the included model's classes, in rooms that no run trains on."""
    predictions = []
    truths = []
    for index in track(range(count), "Scoring simulated rooms", count):
        scene = simulate_scene(SimulationSettings(SCORED_ROOMS_SEED), index)
        scan = predict_scan(model, scene, metrics.get_protocol(), caption=False)
        predictions.append(scan.predictions)
        truths.append(scene.objects)
    values = DetectionAccumulator(predictions, truths).values(np.ones((count, 1)))
    return {key: 100 * float(value[0]) for key, value in values.items()}
