"""The outcome of every grounding sentence, and the scores that follow, under any protocol."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pvcap.geometry import box_iou
from pvcap.label_names import INDOOR
from pvcap.metrics.accumulator import ResampledScores, divide_or_nan, weighted_sum
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.grounding_protocols import (
    GroundingAnswer,
    GroundingProtocol,
    most_overlapped,
    target_boxes,
    target_rows,
)
from pvcap.metrics.records import SentenceKey, described_objects
from pvcap.scene import Caption, Objects


class ReferredObject(NamedTuple):
    """An object that grounding sentences refer to."""

    row: int
    """Its row among the scene's objects, or -1 if it has no box."""
    class_id: int
    """Its class, as an index into the label set's classes."""
    is_multiple: bool
    """Whether another described object of the scene has that class: ScanRefer's "multiple"."""


def referred_objects(
    objects: Objects, corpus: str | None, class_names: Sequence[str]
) -> dict[int, ReferredObject]:
    """Find the class and the subset, unique or multiple, of each described object of a scene.

    An object without a box, as in a test scan, takes its class from the label of its sentences. If
    that names no class, it takes the last one.

    Args:
        objects: The scene's objects and sentences.
        corpus: The corpus whose sentences count.
        class_names: The label set's classes.

    Returns:
        A record under the id of each described object.
    """
    rows = {}
    class_ids = {}
    for object_id, row, sentences in described_objects(objects, corpus):
        rows[object_id] = row
        label = sentences[0].label
        # `INDOOR` maps indoor classes to NYU40 labels.
        class_name = label if label in class_names else INDOOR.get(label, label)
        if row >= 0:
            class_ids[object_id] = int(objects.classes[row])
        elif class_name in class_names:
            class_ids[object_id] = class_names.index(class_name)
        else:
            class_ids[object_id] = len(class_names) - 1
    class_sizes = Counter(class_ids.values())
    return {
        object_id: ReferredObject(rows[object_id], class_id, is_multiple=class_sizes[class_id] > 1)
        for object_id, class_id in class_ids.items()
    }


class ChosenBox(NamedTuple):
    """A box that was given in answer to a sentence, and the true object that it overlaps most."""

    box: np.ndarray | None
    """(6,) centre and full sizes, in metres. None if the answer is an id that has no box."""
    object_id: int | None
    """That object's id, or None if the box overlaps none."""
    name: str | None
    """That object's raw name, if it has a box."""
    iou: float
    """The box's IoU with that object."""


class SentenceOutcome(NamedTuple):
    """How one sentence was answered."""

    scene: int
    """The index of its scan."""
    key: SentenceKey
    """The key under which it is answered."""
    sentence: Caption
    """The sentence."""
    class_id: int
    """The class of its object, or of the first of several. -1 if it means none."""
    subsets: list[str]
    """The protocol's subsets that it belongs to."""
    answer: GroundingAnswer | None
    """What was predicted, or None if nothing was."""
    scores: list[float]
    """From 0 to 1, for each of the protocol's `key_endings`."""

    @property
    def is_correct(self) -> bool:
        """Whether the answer is wholly right, at the strictest IoU threshold if there are any."""
        return self.scores[-1] == 1


class GroundingAccumulator:
    """The outcome of every sentence. One without an answer is wrong.

    Args:
        answers: For each answered sentence, what the protocol takes.
        ground_truth: The scans' objects and sentences.
        protocol: The benchmark's rules.

    Attributes:
        outcomes: A record for each scored sentence.
        counts: The number of scored `sentences`, and of those in each of the protocol's subsets.
        exclusions: How many sentences the protocol leaves out, for each reason.
        unknown_keys: The keys in `answers` that belong to no sentence, sorted.
    """

    def __init__(
        self,
        answers: Mapping[SentenceKey, GroundingAnswer],
        ground_truth: SplitGroundTruth,
        protocol: GroundingProtocol,
    ) -> None:
        self._ground_truth = ground_truth
        self._protocol = protocol
        self.outcomes: list[SentenceOutcome] = []
        self.exclusions: Counter[str] = Counter()
        known_keys: set[SentenceKey] = set()
        for scene, objects in enumerate(ground_truth.objects):
            referred = referred_objects(objects, ground_truth.corpus, ground_truth.classes)
            for key, sentence in protocol.sentences(objects, ground_truth.corpus).items():
                known_keys.add(key)
                if reason := protocol.exclusion(sentence):
                    self.exclusions[reason] += 1
                    continue
                target = referred.get(sentence.object_id) or _first_target(sentence, objects)
                subsets = protocol.subsets_of(sentence, objects, target.is_multiple)
                answer = answers.get(key)
                if answer is None:
                    scores = [0.0] * len(protocol.key_endings)
                else:
                    scores = protocol.score(answer, sentence, objects)
                self.outcomes.append(
                    SentenceOutcome(scene, key, sentence, target.class_id, subsets, answer, scores)
                )
        self.unknown_keys = sorted(answers.keys() - known_keys)

        outcomes = self.outcomes
        self._scene_ids = np.array([outcome.scene for outcome in outcomes], np.int64)
        self._class_ids = np.array([outcome.class_id for outcome in outcomes], np.int64)
        self._scores = np.reshape(
            [outcome.scores for outcome in outcomes], (-1, len(protocol.key_endings))
        )
        self._in_subset = {
            subset: np.array([subset in outcome.subsets for outcome in outcomes], bool)
            for subset in protocol.subsets
        }
        self.counts = {"sentences": len(outcomes)}
        for subset in sorted(protocol.subsets):
            self.counts[subset] = int(self._in_subset[subset].sum())

    def values(self, weights: np.ndarray, class_id: int | None = None) -> ResampledScores:
        """Compute each subset's score and the overall one, under keys such as `acc_unique@0.5`.

        Args:
            weights: (S, B) how often each scene counts in each resample.
            class_id: Score only the sentences about objects of this class.
        """
        if class_id is None:
            is_selected = np.ones(len(self.outcomes), bool)
        else:
            is_selected = self._class_ids == class_id
        score_name = self._protocol.score_name
        masks = {
            f"{score_name}_{subset}": is_selected & in_subset
            for subset, in_subset in self._in_subset.items()
        }
        masks[score_name] = is_selected

        scores = {}
        for name, is_counted in masks.items():
            num_sentences = weighted_sum(is_counted, self._scene_ids, weights)
            totals = weighted_sum(self._scores * is_counted[:, None], self._scene_ids, weights)
            for ending, total in zip(self._protocol.key_endings, totals.T, strict=True):
                scores[name + ending] = divide_or_nan(total, num_sentences)
        return scores

    def chosen_boxes(self, outcome: SentenceOutcome) -> list[ChosenBox]:
        """List what was given in answer to the sentence of `outcome`. As a rule, one box."""
        objects = self._ground_truth.objects[outcome.scene]
        names = self._ground_truth.object_names(outcome.scene)
        object_ids = objects.ids.tolist()
        if outcome.answer is None:
            return []
        if np.shape(outcome.answer) == ():  # an object's id
            object_id = int(outcome.answer)
            if object_id not in object_ids:
                return [ChosenBox(box=None, object_id=object_id, name=None, iou=0.0)]
            row = object_ids.index(object_id)
            return [ChosenBox(objects.boxes[row].astype(float), object_id, names[row], iou=1.0)]

        chosen = []
        for box in np.asarray(outcome.answer, float).reshape(-1, 6):
            row, iou = most_overlapped(box, objects)
            if row < 0:
                chosen.append(ChosenBox(box, object_id=None, name=None, iou=iou))
            else:
                chosen.append(ChosenBox(box, object_ids[row], names[row], iou))
        return chosen

    def rows(self) -> list[dict[str, Any]]:
        """List each scored sentence, with its text, whether it was right, and what was chosen.

        `iou` is with the sentence's own object, and `chosen_iou` with the object `chosen`. Under
        `multi3drefer`, the `targets` and the columns of what was chosen are lists.
        """
        return [self._as_row(outcome) for outcome in self.outcomes]

    def _as_row(self, outcome: SentenceOutcome) -> dict[str, Any]:
        sentence = outcome.sentence
        _, _, annotation_id = outcome.key
        chosen = self.chosen_boxes(outcome)
        boxes = [choice.box for choice in chosen if choice.box is not None]
        chosen_columns: dict[str, list[Any]] = {
            "chosen": [choice.object_id for choice in chosen],
            "chosen_name": [choice.name for choice in chosen],
            "chosen_iou": [choice.iou for choice in chosen],
            "chosen_box": [box.tolist() for box in boxes],
        }
        row: dict[str, Any] = {
            "scene": outcome.scene,
            "object": sentence.object_id,
            "class": outcome.class_id,
            "sentence": annotation_id,
            "subset": " ".join(outcome.subsets),
        }
        if self._protocol.takes_several_boxes:
            row["targets"] = list(sentence.target_ids)
            for ending, score in zip(self._protocol.key_endings, outcome.scores, strict=True):
                row[self._protocol.score_name + ending] = 100 * score
            row |= chosen_columns
        else:
            true_boxes = target_boxes(sentence, self._ground_truth.objects[outcome.scene])
            row["iou"] = float(box_iou(np.reshape(boxes, (-1, 6)), true_boxes).max(initial=0))
            row |= {name: next(iter(column), None) for name, column in chosen_columns.items()}
        return row | {"correct": outcome.is_correct, "text": sentence.text}


def _first_target(sentence: Caption, objects: Objects) -> ReferredObject:
    """For a sentence without a single object, the first of its objects that has a box."""
    rows = target_rows(sentence, objects)
    if not rows:
        return ReferredObject(row=-1, class_id=-1, is_multiple=False)
    return ReferredObject(rows[0], int(objects.classes[rows[0]]), is_multiple=True)
