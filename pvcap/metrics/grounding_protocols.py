"""The rules of the grounding benchmarks: which sentences count, their subsets, and what is right.

A box is its centre and its full sizes, in metres, and lies along the axes.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import box_iou
from pvcap.geometry.boxes import pair_iou
from pvcap.io.captions import multi3drefer, referit, scanrefer
from pvcap.metrics.protocols import THRESHOLDS, reaches_threshold
from pvcap.metrics.records import SentenceKey, sentences_by_key
from pvcap.scene import NO_SINGLE_OBJECT, Caption, Objects

GroundingAnswer = np.ndarray | int
"""A (6,) box; under `referit3d` a box or an object's id; under `multi3drefer` (K, 6) boxes."""

_REFERIT3D_MAX_TOKENS = 24
# A sentence with any of these is in ReferIt3D's `view_dependent` subset.
_VIEW_DEPENDENT_WORDS = frozenset(
    [
        *("left", "leftmost", "right", "rightmost", "front", "back", "behind"),
        *("across", "facing", "looking"),
    ]
)


class GroundingProtocol(ABC):
    """The rules of one grounding benchmark."""

    name: str
    """The name that results carry."""
    corpora: tuple[str, ...]
    """The benchmark's own corpora, which are scored unless another is asked for."""
    score_name: str = "acc"
    """How the keys of its scores begin."""
    subsets: tuple[str, ...]
    """The groups of sentences that are also scored apart."""
    key_endings: tuple[str, ...] = tuple(f"@{threshold}" for threshold in THRESHOLDS)
    """How the keys end, for each of a sentence's scores. The strictest comes last."""
    takes_several_boxes: bool = False
    """Whether an answer is any number of boxes, and not one box or id."""

    def sentences(self, objects: Objects, corpus: str | None) -> dict[SentenceKey, Caption]:
        """Index a scene's sentences by the keys under which they are to be answered.

        Args:
            objects: The scene's objects and sentences.
            corpus: The corpus whose sentences count.
        """
        return sentences_by_key(objects, corpus)

    def exclusion(self, sentence: Caption) -> str | None:
        """Tell why `sentence` is not scored, in words that can follow '3 sentences', or None."""
        return None if sentence.names_class else "whose mentions_target_class is false"

    def caveats(self, sentences: Sequence[Caption]) -> list[str]:
        """List any warnings that should go with the scores of these `sentences`."""
        return []

    @abstractmethod
    def subsets_of(self, sentence: Caption, objects: Objects, is_multiple: bool) -> list[str]:
        """List the subsets that a sentence belongs to.

        Args:
            sentence: The sentence.
            objects: Its scene's objects.
            is_multiple: Whether another described object of the scene has its object's class.
        """

    @abstractmethod
    def score(self, answer: GroundingAnswer, sentence: Caption, objects: Objects) -> list[float]:
        """Score one answer, from 0 to 1, for each of `key_endings`.

        Args:
            answer: What was predicted.
            sentence: The sentence that it answers.
            objects: The scene's objects.
        """


class ScanReferProtocol(GroundingProtocol):
    """Acc@k: the share of sentences whose box has an IoU of at least k with their object's."""

    name = "scanrefer"
    corpora = (scanrefer.CORPUS,)
    subsets = ("unique", "multiple")

    def subsets_of(self, sentence: Caption, objects: Objects, is_multiple: bool) -> list[str]:
        """A `sentence` is `multiple` if it `is_multiple`, whatever the other `objects`."""
        return ["multiple" if is_multiple else "unique"]

    def score(self, answer: GroundingAnswer, sentence: Caption, objects: Objects) -> list[float]:
        """Compare the box `answer` with that of the `sentence`'s object among `objects`."""
        if np.shape(answer) != (6,):
            raise PvcapError("The scanrefer protocol takes one box for each sentence.")
        true_boxes = target_boxes(sentence, objects)
        iou = pair_iou(np.asarray(answer, float), true_boxes[0]) if len(true_boxes) else 0.0
        return [float(reaches_threshold(np.array(iou), threshold)) for threshold in THRESHOLDS]


class ReferIt3DProtocol(GroundingProtocol):
    """The share of sentences whose object is picked, from among the true objects."""

    name = "referit3d"
    corpora = ("nr3d", "sr3d")
    subsets = ("easy", "hard", "view_dependent", "view_independent")
    key_endings = ("",)

    def exclusion(self, sentence: Caption) -> str | None:
        """ReferIt3D's loader also drops a `sentence` that is longer than its network takes."""
        reason = super().exclusion(sentence)
        if reason is None and len(_file_tokens(sentence)) > _REFERIT3D_MAX_TOKENS:
            return f"of over {_REFERIT3D_MAX_TOKENS} tokens"
        return reason

    def caveats(self, sentences: Sequence[Caption]) -> list[str]:
        """Warn if any of the `sentences` came without ReferIt3D's count of distractors."""
        if all(sentence.subset in self.subsets for sentence in sentences):
            return []
        return [
            "Easy and hard rest on the objects' names, since the database has no stimulus_id for "
            "some sentences. For ReferIt3D's own, build it again from tables with that column."
        ]

    def subsets_of(self, sentence: Caption, objects: Objects, is_multiple: bool) -> list[str]:
        """Judge a `sentence` by its words and its namesakes in `objects`, not by `is_multiple`."""
        difficulty = sentence.subset
        if difficulty not in self.subsets:
            difficulty = referit.difficulty(_count_namesakes(sentence.object_id, objects))
        if _VIEW_DEPENDENT_WORDS.isdisjoint(_file_tokens(sentence)):
            return [difficulty, "view_independent"]
        return [difficulty, "view_dependent"]

    def score(self, answer: GroundingAnswer, sentence: Caption, objects: Objects) -> list[float]:
        """Tell whether `answer` is the `sentence`'s object. A box picks from `objects` by IoU."""
        if np.shape(answer) == ():  # an object's id
            return [float(answer == sentence.object_id)]
        if np.shape(answer) != (6,):
            raise PvcapError("The referit3d protocol takes one id or one box for each sentence.")
        row, _ = most_overlapped(np.asarray(answer, float), objects)
        return [float(row >= 0 and objects.ids[row] == sentence.object_id)]


class Multi3DReferProtocol(GroundingProtocol):
    """F1@k between a sentence's boxes and its objects, averaged over the sentences."""

    name = "multi3drefer"
    corpora = (multi3drefer.CORPUS,)
    score_name = "f1"
    subsets = multi3drefer.SUBSETS
    takes_several_boxes = True

    def sentences(self, objects: Objects, corpus: str | None) -> dict[SentenceKey, Caption]:
        """Index the sentences of `corpus` in `objects`. No key holds an object's id."""
        sentences = [caption for caption in objects.caption_table if caption.corpus == corpus]
        by_key = {
            (sentence.scene, NO_SINGLE_OBJECT, sentence.annotation_id): sentence
            for sentence in sentences
        }
        if len(by_key) < len(sentences):
            raise PvcapError(
                f"{sentences[0].scene}: two of its {corpus} sentences have the same ann_id, which "
                "the multi3drefer protocol tells them apart by."
            )
        return by_key

    def caveats(self, sentences: Sequence[Caption]) -> list[str]:
        """Warn if any of the `sentences` is in none of the five groups."""
        if all(sentence.subset in self.subsets for sentence in sentences):
            return []
        return ["Some sentences have no eval_type, and count only in the overall F1."]

    def subsets_of(self, sentence: Caption, objects: Objects, is_multiple: bool) -> list[str]:
        """Take the `sentence`'s `eval_type`, whatever `objects` and `is_multiple` say."""
        return [sentence.subset] if sentence.subset in self.subsets else []

    def score(self, answer: GroundingAnswer, sentence: Caption, objects: Objects) -> list[float]:
        """Pair the boxes of `answer` with the `sentence`'s `objects`, for the most IoU in all."""
        from scipy.optimize import linear_sum_assignment  # on use: it is slow to import

        if np.size(answer) and np.shape(answer)[-1:] != (6,):
            raise PvcapError("The multi3drefer protocol takes (K, 6) boxes for each sentence.")
        boxes = np.asarray(answer, float).reshape(-1, 6)
        if not sentence.target_ids:
            return [float(len(boxes) == 0)] * len(THRESHOLDS)
        iou = box_iou(boxes, target_boxes(sentence, objects))
        paired_iou = iou[linear_sum_assignment(iou, maximize=True)]
        # F1 is the number of pairs over the mean of the numbers of boxes and of objects.
        mean_count = (len(boxes) + len(sentence.target_ids)) / 2
        return [
            float(reaches_threshold(paired_iou, threshold).sum() / mean_count)
            for threshold in THRESHOLDS
        ]


GROUNDING_PROTOCOLS: dict[str, GroundingProtocol] = {
    protocol.name: protocol
    for protocol in (ScanReferProtocol(), ReferIt3DProtocol(), Multi3DReferProtocol())
}
"""The grounding protocols, by name."""


def get_grounding_protocol(name: str | GroundingProtocol = "scanrefer") -> GroundingProtocol:
    """Look up a grounding protocol.

    Args:
        name: A key of `GROUNDING_PROTOCOLS`, or a protocol, which is returned as it is.

    Raises:
        PvcapError: If there is no protocol of that name.
    """
    if isinstance(name, GroundingProtocol):
        return name
    if name not in GROUNDING_PROTOCOLS:
        raise PvcapError(
            f"There is no grounding protocol '{name}'. "
            f"Choose from {', '.join(GROUNDING_PROTOCOLS)}."
        )
    return GROUNDING_PROTOCOLS[name]


def target_rows(sentence: Caption, objects: Objects) -> list[int]:
    """List the rows of those `objects` that `sentence` means. One without a box has no row."""
    object_ids = objects.ids.tolist()
    return [object_ids.index(target) for target in sentence.target_ids if target in object_ids]


def target_boxes(sentence: Caption, objects: Objects) -> np.ndarray:
    """Get the (T, 6) float64 boxes of those `objects` that `sentence` means."""
    return objects.boxes[target_rows(sentence, objects)].astype(float)


def most_overlapped(box: np.ndarray, objects: Objects) -> tuple[int, float]:
    """Find the row of `objects` with which a (6,) `box` has most IoU, or -1, and that IoU."""
    [iou] = box_iou(box[None], objects.boxes.astype(float))
    if not iou.any():
        return -1, 0.0
    return int(iou.argmax()), float(iou.max())


def _file_tokens(sentence: Caption) -> tuple[str, ...]:
    """The tokens as the corpus's file has them. The benchmarks count blank ones as words."""
    return sentence.supplied or sentence.tokens


def _count_namesakes(object_id: int, objects: Objects) -> int:
    """How many objects have this one's raw name, counting itself."""
    object_ids = objects.ids.tolist()
    if object_id not in object_ids:
        return 1
    names: list[object] = list(objects.names or objects.classes.tolist())
    return names.count(names[object_ids.index(object_id)])
