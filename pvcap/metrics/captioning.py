"""Dense captioning: each described object's caption, if a box found it, against its references."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pvcap.metrics import meteor
from pvcap.metrics.captions import ONE_OBJECT, Counts, count_captions
from pvcap.metrics.protocols import THRESHOLDS, Protocol, marked
from pvcap.metrics.records import Predictions, described
from pvcap.metrics.tally import Values, share, totals
from pvcap.scene import Objects

REPORTED = ("cider", "bleu4", "meteor", "rouge_l")


class Captioning:
    """A described object that has no box is never found, but counts, as in the references."""

    def __init__(
        self,
        predictions: Sequence[Predictions],
        truths: Sequence[Objects],
        rules: Protocol,
        corpus: str,
        with_meteor: bool,
    ) -> None:
        self._rules, self.notes = rules, list[str]()
        self._predictions = np.array(list(map(len, predictions)))
        objects, references = [], []
        self._said: list[list[str | None]] = [[] for _ in THRESHOLDS]
        for scene, (said, truth) in enumerate(zip(predictions, truths, strict=True)):
            matches = [rules.match(said.boxes, truth.boxes, threshold) for threshold in THRESHOLDS]
            for id_, row, captions in described(truth, corpus):
                objects.append((scene, id_, truth.classes[row] if row >= 0 else -1))
                references.append(list(map(rules.reference, captions)))
                for own, match in zip(self._said, matches, strict=True):
                    own.append(said.captions[match[row]] if row >= 0 and match[row] >= 0 else None)
        self._scenes, self._ids, self._classes = np.array(objects).T
        self._hits = np.array([[caption is not None for caption in own] for own in self._said])
        if len(objects) == 1:
            self.notes.append(ONE_OBJECT)

        candidates = [marked((caption or "").split()) for own in self._said for caption in own]
        counts = count_captions(candidates, references, np.arange(len(candidates)) % len(objects))
        try:
            if with_meteor:
                counts = counts._replace(
                    meteor=meteor.align(candidates, references * len(THRESHOLDS))
                )
        except meteor.NoMeteor as error:
            self.notes.append(str(error))
        parts = zip(*(np.split(column, len(THRESHOLDS)) for column in counts), strict=True)
        self._counts = [Counts(*columns) for columns in parts]
        self._reported = [name for name in REPORTED if with_meteor or name != "meteor"]

    def __len__(self) -> int:
        return len(self._ids)

    def values(self, weights: np.ndarray, category: int | None = None) -> Values:
        own = slice(None) if category is None else self._classes == category
        scenes, found = self._scenes[own], {}
        for threshold, counts, hits in zip(THRESHOLDS, self._counts, self._hits, strict=True):
            objects = totals(counts.captions[own], scenes, weights)
            if self._rules.pooling == "corpus":
                pooled = Counts(*(totals(column[own], scenes, weights) for column in counts))
                sums = {name: score * objects for name, score in pooled.scores().items()}
            else:
                scores = counts.scores().items()
                sums = {name: totals((s * hits)[own], scenes, weights) for name, s in scores}
            for name in self._reported:
                total = sums.get(name, objects * np.nan)
                if self._rules.pooling != "f1" or category is not None:
                    found[f"{name}@{threshold}"] = share(total, objects)
                    continue
                said = self._predictions @ weights
                found[f"{name}_precision@{threshold}"] = total / np.maximum(said, 1)
                found[f"{name}_recall@{threshold}"] = share(total, objects)
                found[f"{name}_f1@{threshold}"] = share(2 * total, said + objects)
        return found

    def rows(self) -> list[dict[str, Any]]:
        """Each described object, with its caption and sentence scores at each threshold."""
        columns: dict[str, list[Any]] = {
            "scene": self._scenes.tolist(),
            "object": self._ids.tolist(),
        }
        columns["class"] = self._classes.tolist()
        for threshold, counts, hits, said in zip(
            THRESHOLDS, self._counts, self._hits, self._said, strict=True
        ):
            scores, counted = counts.scores(), hits | (self._rules.pooling == "corpus")
            for name in filter(scores.__contains__, REPORTED):
                columns[f"{name}@{threshold}"] = (100 * scores[name] * counted).tolist()
            columns[f"caption@{threshold}"] = said
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
