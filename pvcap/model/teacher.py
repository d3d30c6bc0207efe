"""PseudoCap's teacher: a frozen model that captions the known objects of pseudo frames."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from pvcap.config import Config
from pvcap.metrics import match_boxes
from pvcap.model.inputs import Cloud
from pvcap.model.network import Network

_MIN_SCORE = 0.05


class TeacherConfig(Config):
    min_iou: float = Field(default=0.25, ge=0, lt=1)
    """A detection must overlap a known box by more than this to speak for it."""
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    """A caption is dropped if its tokens' geometric mean probability is lower."""
    beams: int = Field(default=3, ge=1, le=32)


class Outcomes(Counter[str]):
    """How many objects were `kept`, dropped as `unsure`, or `undetected`."""

    def __str__(self) -> str:
        return (
            f"The teacher captioned {self['kept']:,} of {self.total():,} objects. "
            f"It missed {self['undetected']:,}, and was unsure of {self['unsure']:,}."
        )


class Teacher:
    def __init__(self, model: Network, config: TeacherConfig) -> None:
        """`model` becomes the teacher's own: pass a copy of one that is still learning."""
        self.model, self.config = model.eval().requires_grad_(False), config
        self.outcomes = Outcomes()
        """What became of every object so far."""

    def label(self, clouds: Sequence[Cloud]) -> list[dict[int, tuple[tuple[str, ...], float]]]:
        """For each frame: tokens and confidence, by object row, for the captions that are kept."""
        labels = []
        for cloud, found in zip(clouds, self.model.detect(clouds, _MIN_SCORE), strict=True):
            matches = match_boxes(found.boxes, cloud.boxes.cpu().numpy(), self.config.min_iou)
            objects = np.flatnonzero(matches >= 0)
            sentences, sure = self.model.describe(found.take(matches[objects]), self.config.beams)
            said = zip(objects.tolist(), sentences, sure.tolist(), strict=True)
            kept = {row: (tokens, c) for row, tokens, c in said if c >= self.config.min_confidence}
            self.outcomes.update(
                kept=len(kept),
                unsure=len(objects) - len(kept),
                undetected=len(matches) - len(objects),
            )
            labels.append(kept)
        return labels
