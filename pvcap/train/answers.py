"""What a model says of one scan under a protocol, and the same from all of a job's processes."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from torch import tensor

from pvcap.class_map import class_map, summed_scores
from pvcap.metrics import Predictions, Protocol
from pvcap.metrics.records import SentenceKey, keyed
from pvcap.model import Network, ranks
from pvcap.model.inputs import prepare
from pvcap.scene import Scene
from pvcap.text import detokenize


class Answers(NamedTuple):
    said: Predictions
    located: dict[SentenceKey, np.ndarray]
    """A box for each of the scan's sentences, if they were asked."""


def answer(
    model: Network, scene: Scene, rules: Protocol, corpus: str | None, caption: bool, ground: bool
) -> Answers:
    """The scan is read once for both tasks. Only the boxes that will be scored get a caption."""
    [found] = model.detect([prepare(scene, model.config)], rules.min_score)
    if model.label_set.classes != scene.label_set.classes:
        mapping = class_map(model.label_set, scene.label_set)
        assert mapping is not None
        class_scores = summed_scores(found.class_scores, mapping, len(scene.label_set.classes))
        found = replace(found, class_scores=class_scores)
    found = found.take(rules.survivors(found.boxes, found.class_scores, scene.xyz))
    sentences = model.describe(found, rules.beams) if caption else [()] * len(found.boxes)
    if corpus == "nr3d" and rules.splits_nr3d:
        sentences = [rules.tokens(detokenize(tokens), corpus) for tokens in sentences]
    said = Predictions(found.boxes, found.class_scores, list(map(" ".join, sentences)))
    if not ground:
        return Answers(said, {})
    asked = keyed(scene.objects, corpus)
    ranked = model.locate(found, [sentence.tokens for sentence in asked.values()], 1)
    boxes = [own.boxes[0] if len(own.boxes) else np.zeros(6) for own in ranked]
    return Answers(said, dict(zip(asked, boxes, strict=True)))


def from_all_processes(answers: dict[int, Answers]) -> dict[int, Answers]:
    if ranks.world() == 1:
        return answers
    sent = []
    for row, (said, located) in answers.items():
        boxes = {key: tensor(box) for key, box in located.items()}
        sent.append((row, tensor(said.boxes), tensor(said.class_scores), said.captions, boxes))
    return {
        row: Answers(
            Predictions(boxes.numpy(), scores.numpy(), captions),
            {key: box.numpy() for key, box in located.items()},
        )
        for row, boxes, scores, captions, located in chain(*ranks.gather(sent))
    }
