"""The sentences that grounding failed on, in words and as views.

Grounding is finding the objects that a sentence means. A view is a scene with boxes to draw.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pvcap.metrics import SplitGroundTruth, SplitScores
from pvcap.metrics.grounding import ChosenBox, GroundingAccumulator, SentenceOutcome
from pvcap.scene import Scene
from pvcap.viz.annotations import BoxAnnotation
from pvcap.viz.view import View

# Indices into the palette of class colours.
_RED = 2
_GREEN = 3


class FailedSentence(NamedTuple):
    """A sentence that was not answered rightly."""

    scene: str
    """The name of the scan that the sentence is about."""
    text: str
    """The sentence as it was written."""
    meant: str
    """The objects that the sentence means, in words, such as `chair 7`."""
    answered: str
    """The answer in words, such as `on table 3 (IoU 0.82)`."""
    boxes: list[BoxAnnotation]
    """The chosen boxes in red, and then the true ones in green."""


def find_failures(grounding: SplitScores) -> list[FailedSentence]:
    """List the sentences that were not wholly right.

    Args:
        grounding: The result of `score_grounding`.

    Returns:
        One from each scan, then a second from each, and so on, so that the first few are varied.
    """
    [accumulator] = grounding.accumulators
    assert isinstance(accumulator, GroundingAccumulator)
    num_in_scan: Counter[int] = Counter()
    ranked_failures = []  # pairs of a failure's number within its scan, and the failure
    for outcome in accumulator.outcomes:
        if not outcome.is_correct:
            failure = _describe(outcome, accumulator.chosen_boxes(outcome), grounding.truth)
            ranked_failures.append((num_in_scan[outcome.scene], failure))
            num_in_scan[outcome.scene] += 1
    ranked_failures.sort(key=lambda pair: pair[0])
    return [failure for _, failure in ranked_failures]


def failure_view(failure: FailedSentence, scene: Scene) -> View:
    """Show the chosen boxes and the true boxes of a `failure`, in its `scene`."""
    return View(
        scene,
        title=f"Failed: {failure.text}",
        predicted=failure.boxes,  # in one list, so that both are seen at once
        note=f"In {failure.scene}. It means {failure.meant}. The model's box: {failure.answered}.",
    )


def _describe(
    outcome: SentenceOutcome, chosen: Sequence[ChosenBox], truth: SplitGroundTruth
) -> FailedSentence:
    objects = truth.objects[outcome.scene]
    names = truth.object_names(outcome.scene)
    boxes = [
        BoxAnnotation(
            choice.box, _RED, class_name="chosen", name="Chosen", caption=_in_words(choice)
        )
        for choice in chosen
        if choice.box is not None
    ]
    targets = []
    target_ids = outcome.sentence.target_ids
    for object_id, row in zip(target_ids, objects.rows_of(np.array(target_ids, int)), strict=True):
        if row < 0:
            targets.append(f"object {object_id}, which has no box")
            continue
        targets.append(f"{names[row]} {object_id}")
        true_box = BoxAnnotation(
            objects.boxes[row], _GREEN, class_name="true", name="True", caption=targets[-1]
        )
        boxes.append(true_box)
    no_boxes = "no answer" if outcome.answer is None else "none"
    return FailedSentence(
        scene=truth.scans[outcome.scene],
        text=outcome.sentence.text,
        meant=", ".join(targets) or "no object",
        answered=", ".join(map(_in_words, chosen)) or no_boxes,
        boxes=boxes,
    )


def _in_words(choice: ChosenBox) -> str:
    """Name the true object that a chosen box overlaps most."""
    if choice.object_id is None:
        return "on no object"
    if choice.box is None:
        return f"object {choice.object_id}, which has no box"
    return f"on {choice.name} {choice.object_id} (IoU {choice.iou:.2f})"
