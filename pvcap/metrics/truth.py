"""Whether captions are true, as judged by the scene graph of each scan's true objects."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pvcap.errors import PvcapError, first_few, pluralise
from pvcap.graph import MAX_OBJECTS, MAX_TOKENS, SceneGraph
from pvcap.metrics.accumulator import ResampledScores, divide_or_nan, weighted_sum
from pvcap.metrics.captioning import MatchedCaptions
from pvcap.metrics.ground_truth import SplitGroundTruth
from pvcap.metrics.protocols import THRESHOLDS
from pvcap.text import tokenize


class _CaptionVerdict(NamedTuple):
    objection: str | None
    leads_back: bool


class TruthAccumulator:
    """For each matched caption, whether it is contradicted, and whether it leads to its object.

    Args:
        matched: The described objects, with their captions at each IoU threshold.
        ground_truth: The scans with all their objects, described or not.

    Attributes:
        notes: Which captions could not be checked in full.
    """

    def __init__(self, matched: MatchedCaptions, ground_truth: SplitGroundTruth) -> None:
        self._matched = matched
        self._verdicts: dict[float, list[_CaptionVerdict | None]] = {
            threshold: [None] * len(matched.object_ids) for threshold in THRESHOLDS
        }
        unchecked_scans = []
        num_shortened = 0
        for scene, objects in enumerate(ground_truth.objects):
            thresholds_by_caption = _group_thresholds(matched, scene)
            if not thresholds_by_caption:
                continue
            graph = _make_graph(ground_truth, scene)
            if graph is None:
                unchecked_scans.append(ground_truth.scans[scene])
                continue
            object_rows = objects.rows_of(matched.object_ids)
            for (index, caption), thresholds in thresholds_by_caption.items():
                tokens = tokenize(caption)
                num_shortened += len(tokens) > MAX_TOKENS
                verdict = _judge(graph, tokens[:MAX_TOKENS], int(object_rows[index]))
                for threshold in thresholds:
                    self._verdicts[threshold][index] = verdict

        self.notes = []
        if unchecked_scans:
            self.notes.append(
                f"Not checked for truth: {pluralise(len(unchecked_scans), 'scan')} with over "
                f"{MAX_OBJECTS:,} objects or an invalid box ({first_few(unchecked_scans, 3)})."
            )
        if num_shortened:
            self.notes.append(
                f"Checked for truth in the first {MAX_TOKENS} tokens only: "
                f"{pluralise(num_shortened, 'caption')}."
            )

    def values(self, weights: np.ndarray, class_id: int | None = None) -> ResampledScores:
        """Compute shares of the matched captions, under `contradicted@k` and `leads_back@k`.

        Args:
            weights: (S, B) how often each scene counts in each resample.
            class_id: Score only the objects of this class.
        """
        scores = {}
        for threshold, verdicts in self._verdicts.items():
            flags = np.zeros((len(verdicts), 3))
            for index, verdict in enumerate(verdicts):
                if verdict is not None and class_id in (None, self._matched.class_ids[index]):
                    flags[index] = (True, verdict.objection is not None, verdict.leads_back)
            sums = weighted_sum(flags, self._matched.scene_ids, weights)
            num_checked, num_contradicted, num_leading_back = sums.T
            scores[f"contradicted@{threshold}"] = divide_or_nan(num_contradicted, num_checked)
            scores[f"leads_back@{threshold}"] = divide_or_nan(num_leading_back, num_checked)
        return scores

    def rows(self) -> list[dict[str, Any]]:
        """List each described object, with 0 or 100 for each score, or None if it was missed.

        `objection@k` says what is wrong with the caption: its `subject`, a `neighbour` that is not
        near, or another `relation`.
        """
        matched = self._matched
        rows = []
        for index, object_id in enumerate(matched.object_ids.tolist()):
            row = {
                "scene": int(matched.scene_ids[index]),
                "object": object_id,
                "class": int(matched.class_ids[index]),
            }
            for threshold, verdicts in self._verdicts.items():
                for name, value in _as_columns(verdicts[index]).items():
                    row[f"{name}@{threshold}"] = value
            rows.append(row)
        return rows


def _as_columns(verdict: _CaptionVerdict | None) -> Mapping[str, Any]:
    if verdict is None:
        return dict.fromkeys(("contradicted", "objection", "leads_back"))
    return {
        "contradicted": 0.0 if verdict.objection is None else 100.0,
        "objection": verdict.objection,
        "leads_back": 100.0 if verdict.leads_back else 0.0,
    }


def _group_thresholds(matched: MatchedCaptions, scene: int) -> dict[tuple[int, str], list[float]]:
    """The thresholds at which each object has each caption, so that it is checked only once."""
    thresholds: dict[tuple[int, str], list[float]] = {}
    for index in np.flatnonzero(matched.scene_ids == scene).tolist():
        for threshold, captions in matched.captions.items():
            caption = captions[index]
            if caption is not None:
                thresholds.setdefault((index, caption), []).append(threshold)
    return thresholds


def _make_graph(ground_truth: SplitGroundTruth, scene: int) -> SceneGraph | None:
    """The graph of a scan's true objects, or None if the scan is beyond a graph's limits."""
    objects = ground_truth.objects[scene]
    colours = ground_truth.colours[scene] if ground_truth.colours else None
    try:
        return SceneGraph(ground_truth.object_names(scene), objects.boxes, colours, encoder=False)
    except PvcapError:
        return None


def _judge(graph: SceneGraph, tokens: Sequence[str], row: int) -> _CaptionVerdict:
    """A caption leads back if its object ranks first. A tie would be won by luck, so it is lost."""
    grounding = graph.ground(tokens)
    if len(graph) == 1:
        leads_back = len(grounding.matches) > 0
    else:
        leads_back = grounding.rows[0] == row and grounding.scores[0] > grounding.scores[1]
    return _CaptionVerdict(graph.objection(tokens, row), bool(leads_back))
