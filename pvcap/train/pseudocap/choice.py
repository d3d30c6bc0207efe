"""From a teacher's drafts to its labels: the checks and the choice, which need no network.

A row is an object's place among those of its frame.
Shapes: K objects, of which D have drafts, W drafts for each, T tokens.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pvcap.graph import SceneGraph
from pvcap.model.inference.decoding import scored_captions
from pvcap.results import ScoredCaption
from pvcap.text import Vocabulary
from pvcap.train.pseudocap.consensus import consensus_indices

if TYPE_CHECKING:
    from pvcap.train.pseudocap.teacher import TeacherConfig


class FrameDrafts(NamedTuple):
    """What a teacher's network said of one frame."""

    names: Sequence[str]
    """Each of the K objects' names."""
    boxes: np.ndarray
    """(K, 6) their boxes."""
    rows: list[int]
    """The D objects that it found."""
    word_ids: np.ndarray
    """(D, W, T) their drafts, padded. Beams come best first."""
    confidences: np.ndarray
    """(D, W) the geometric mean probability of each draft's tokens."""


class FrameLabels(NamedTuple):
    """What became of one frame's objects."""

    captions: dict[int, ScoredCaption]
    """The kept captions, by row."""
    outcomes: Counter[str]
    """How many objects had each outcome."""


class _Verdict(NamedTuple):
    tokens: tuple[str, ...]
    """The sentence, perhaps repaired. Empty if it will not do."""
    fault: str | None
    """The scene graph's objection to it as it was."""


class _AcceptedCaption(NamedTuple):
    caption: ScoredCaption
    outcome: str
    """`kept` or `mended`."""


class DraftChooser:
    """Checks drafts, and chooses one for each object. It keeps no state, so any process may do it.

    Args:
        config: The teacher's settings.
        vocabulary: The teacher's words.
    """

    def __init__(self, config: "TeacherConfig", vocabulary: Vocabulary) -> None:
        self._config = config
        self._vocabulary = vocabulary

    def choose(self, drafts: FrameDrafts) -> FrameLabels:
        """The labels that come of one frame's `drafts`."""
        graph = None
        if self._config.check:
            graph = SceneGraph(drafts.names, drafts.boxes, complete=True)
        outcomes = Counter(undetected=len(drafts.names) - len(drafts.rows))
        accepted = {}
        all_candidates = scored_captions(drafts.word_ids, drafts.confidences, self._vocabulary)
        for row, candidates in zip(drafts.rows, all_candidates, strict=True):
            judge = cache(partial(self._judge, graph, row))  # draws often repeat
            acceptable, first_fault = self._acceptable(candidates, judge)
            if acceptable:
                accepted[row] = acceptable
            else:
                outcomes[first_fault or "unsure"] += 1

        choices = [0] * len(accepted)
        if self._config.draws > 1 and accepted:
            sentences = [[caption.tokens for caption, _ in group] for group in accepted.values()]
            choices = consensus_indices(sentences, self._vocabulary)
        captions = {}
        for (row, group), choice in zip(accepted.items(), choices, strict=True):
            captions[row] = group[choice].caption
            outcomes[group[choice].outcome] += 1
        return FrameLabels(captions, outcomes)

    def _acceptable(
        self, candidates: Iterable[ScoredCaption], judge: Callable[[tuple[str, ...]], _Verdict]
    ) -> tuple[list[_AcceptedCaption], str | None]:
        """The candidates that will do (of beams, only the first), and the first fault."""
        accepted = []
        first_fault = None
        for caption in candidates:
            if not caption.tokens or caption.confidence < self._config.min_confidence:
                continue
            tokens, fault = judge(caption.tokens)
            first_fault = first_fault or fault
            if tokens:
                outcome = "mended" if fault else "kept"
                accepted.append(_AcceptedCaption(caption._replace(tokens=tokens), outcome))
                if not self._config.draws:
                    break
        return accepted, first_fault

    def _judge(self, graph: SceneGraph | None, row: int, tokens: tuple[str, ...]) -> _Verdict:
        if graph is None or not (fault := graph.objection(tokens, row)):
            return _Verdict(tokens, None)
        repaired = graph.repair(tokens, row) if self._config.mend else None
        if repaired and all(word in self._vocabulary for word in repaired):
            return _Verdict(repaired, fault)
        return _Verdict((), fault)
