"""Grounding with any word. Photos say what a phrase names, and the scene graph says where."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pvcap.geometry import box_iou
from pvcap.geometry.storeys import find_storeys
from pvcap.graph.naming import NameMatch, match_name
from pvcap.graph.storeys import StoreyGraphs
from pvcap.model.inference.objects import FoundObjects
from pvcap.model.inference.scenes import SceneObjects
from pvcap.model.records import Tokens
from pvcap.photos import Photos, TextMatch
from pvcap.photos.phrases import Phrase, find_phrases, rewrite
from pvcap.results import CaptionResult, GroundingResult
from pvcap.scene import Scene
from pvcap.text.nouns import OFTEN_MISSED, head_nouns
from pvcap.text.parser import parse

_SAME_OBJECT_IOU = 0.25  # of a thing and a detected object whose class agrees with the phrase
_SAME_THING_IOU = 0.5
_MAX_MODIFIER_COST = 0.5  # the logits by which a phrase may fall below an object's class, and fit
_MIN_DETECTION_LOGIT = -9.0  # a detected object whose views give its class less is a false one
_TEMPERATURE = 2.0  # on a match's score, which counts the same evidence more than once
_MIN_MATCH_SHARE = 0.3  # of the best match's likelihood
_NEGATIONS = frozenset(["no", "not", "n't", "without"])


class _Referent(NamedTuple):
    """What a phrase may name: a detected object, or else a thing that only the photos show."""

    row: int | None
    match: TextMatch


class PhotoGrounder:
    """Grounds the sentences that the detector's classes are not enough for.

    The things that answer them get rows after the K detected objects'.

    Args:
        scene: The scene.
        photos: Its photos.
        detected: Its detected objects.
        class_names: The model's classes.
    """

    def __init__(
        self, scene: Scene, photos: Photos, detected: SceneObjects, class_names: Sequence[str]
    ) -> None:
        photos.check_scene(scene)
        self._scene = scene
        self._photos = photos
        self._detected = detected
        self._class_names = list(class_names)
        self._num_model_classes = len(class_names)
        self._storeys = find_storeys(scene.xyz)
        self._things: list[tuple[str, TextMatch]] = []

    def ground(self, tokens: Tokens, top: int | None) -> GroundingResult | None:
        """The `top` answers to a sentence's `tokens`, or None if the photos add nothing."""
        phrases = self._open_phrases(tokens)
        referents = {phrase: self._find_referents(phrase) for phrase in phrases}
        # The photos may miss what the detector found, and then its word may stand.
        phrases = [
            phrase
            for phrase in phrases
            if _any_fits(referents[phrase]) or not self._detector_suffices(phrase)
        ]
        if not phrases:
            return None
        referents_of_words: dict[Tokens, list[_Referent]] = {
            phrase.words: referents[phrase] for phrase in phrases
        }
        return self._ground_on_graph(rewrite(tokens, phrases), referents_of_words, top)

    def candidates(self) -> CaptionResult:
        """The detected objects, then the things in the results so far. Their captions are empty."""
        objects, storeys = self._detected_and(self._things)
        # A point belongs to the smallest of the boxes that claim it.
        instance = self._detected.instance.copy()
        sizes = np.linalg.norm(objects.boxes[:, 3:], axis=1)
        sizes = np.append(sizes, np.inf)  # for the instance -1, of a point in no box
        for row, (_, match) in enumerate(self._things, len(self._detected.objects)):
            is_in_larger_box = sizes[instance[match.points]] > sizes[row]
            instance[match.points[is_in_larger_box]] = row
        joined: SceneObjects = SceneObjects(objects, [], instance, storeys)
        return joined.result(self._class_names, captions=[""] * len(objects))

    def _ground_on_graph(
        self, tokens: Tokens, referents: dict[Tokens, list[_Referent]], top: int | None
    ) -> GroundingResult:
        """Ground a sentence on a graph that has its phrases' `referents`, under their words."""
        subject = parse(tokens, frozenset(referents)).subject.noun
        objects, storeys, named_rows = self._objects_with(referents, subject)
        num_detected = len(self._detected.objects)
        candidates = named_rows.get(subject, list(range(num_detected)))
        graphs = StoreyGraphs(storeys, lambda rows: objects.take(rows).graph(use_encoder=False))
        answer = graphs.ground(tokens, candidates)._replace(unknown_words=())

        for words, phrase_referents in referents.items():
            must_exist = words == subject or _NEGATIONS.isdisjoint(tokens)
            if must_exist and not _any_fits(phrase_referents):
                reason = f"Nothing in the photos looks like '{' '.join(words)}'."
                answer = answer._replace(matches=answer.matches[:0], reason=reason)
                break
        if not candidates:
            return replace(GroundingResult.empty(), reason=answer.reason)
        if subject in referents:
            likelihoods = np.exp(answer.log_likelihoods[answer.matches])
            is_clear = likelihoods >= _MIN_MATCH_SHARE * likelihoods.max(initial=0)
            # With every row's score, even a lone candidate stands out, and so is a guess.
            scores = np.append(np.exp(answer.log_likelihoods), 0)
            answer = answer._replace(matches=answer.matches[is_clear], scores=scores)

        result = GroundingResult.from_graph(answer, objects.boxes, objects.classes).best(top)
        rows = result.rows.copy()
        for place in np.flatnonzero(rows >= num_detected):
            _, match = referents[subject][candidates.index(rows[place])]
            rows[place] = self._row_of_thing(" ".join(subject), match)
        extra_classes = tuple(self._class_names[self._num_model_classes :])
        return replace(result, rows=rows, extra_classes=extra_classes)

    def _detector_suffices(self, phrase: Phrase) -> bool:
        """Whether a phrase is only a detected object's class, which its views do not belie."""
        if phrase.words != phrase.noun:
            return False
        for row in self._rows_named(phrase, NameMatch.BROADER):
            logits = self._photos.judge(self._points_of(row), [phrase.text])
            if not len(logits) or logits.mean() > _MIN_DETECTION_LOGIT:
                return True
        return False

    def _open_phrases(self, tokens: Tokens) -> list[Phrase]:
        """The sentence's phrases that need the photos, in order."""
        phrases: list[Phrase] = []
        for phrase, longer in find_phrases(tokens):
            if phrases and phrase.span[0] < phrases[-1].span[1]:
                continue
            if not self._rows_named(phrase, NameMatch.BROADER) or _is_often_missed(phrase):
                phrases.append(longer or phrase)
            elif not phrase.is_plain:
                phrases.append(phrase)
        return [phrase for phrase in phrases if phrase.words]

    def _rows_named(self, phrase: Phrase, worst: NameMatch) -> list[int]:
        """The detected objects whose class fits a phrase's noun no worse than `worst`."""
        names = self._detected.objects.names if phrase.noun else ()
        return [row for row, name in enumerate(names) if match_name(phrase.noun, name) <= worst]

    def _points_of(self, row: int) -> np.ndarray:
        return np.flatnonzero(self._detected.instance == row)

    def _find_referents(self, phrase: Phrase) -> list[_Referent]:
        """Those that fit the phrase, or if there are none, the guesses."""
        rows = self._rows_named(phrase, NameMatch.SIBLING)
        if rows and not _is_often_missed(phrase):
            referents = [
                referent for row in rows for referent in self._judge_detection(phrase, row)
            ]
        else:
            referents = []
            for match in self._photos.find(phrase.text):
                boxes = self._detected.objects.boxes[rows]
                place = _overlapping(match.box, boxes, _SAME_OBJECT_IOU)
                row = None if place is None else rows.pop(place)  # an object pairs with one thing
                referents.append(_Referent(row, match))
        return [referent for referent in referents if referent.match.fits] or referents

    def _judge_detection(self, phrase: Phrase, row: int) -> list[_Referent]:
        """A detected object, by how much better the phrase suits it than its class does."""
        objects = self._detected.objects
        points = self._points_of(row)
        logits = self._photos.judge(points, [phrase.text, objects.names[row]])
        if not len(logits):
            return []
        gain = float(np.mean(logits[:, 0] - logits[:, 1]))
        fits = gain > -_MAX_MODIFIER_COST
        return [_Referent(row, TextMatch(objects.boxes[row], points, gain, fits))]

    def _objects_with(
        self, referents: dict[Tokens, list[_Referent]], subject: Tokens
    ) -> tuple[FoundObjects, np.ndarray, dict[Tokens, list[int]]]:
        """The objects of one sentence's graph, their storeys, and the rows that each phrase names.

        A referent takes its phrase as its name, and its lead over the others as its confidence.
        """
        things: list[tuple[str, TextMatch]] = []
        named_rows: dict[Tokens, list[int]] = {words: [] for words in referents}
        for words, phrase_referents in referents.items():
            for row, match in phrase_referents:
                if row is None:
                    row = len(self._detected.objects) + len(things)
                    things.append((" ".join(words), match))
                named_rows[words].append(row)
        objects, storeys = self._detected_and(things)
        for words in sorted(referents, key=lambda words: words == subject):  # the subject's last
            scores = np.array([match.score for _, match in referents[words]])
            name = " ".join(words)
            rows = named_rows[words]
            objects.names[rows] = name
            objects.class_probabilities[rows] = {name: 1.0}
            objects.scores[rows] = np.exp((scores - scores.max(initial=-np.inf)) / _TEMPERATURE)
        return objects, storeys, named_rows

    def _detected_and(
        self, things: Sequence[tuple[str, TextMatch]]
    ) -> tuple[FoundObjects, np.ndarray]:
        """The detected objects, then named `things`, and their storeys. A new name is a class."""
        names = [name for name, _ in things]
        self._class_names += [
            name for name in dict.fromkeys(names) if name not in self._class_names
        ]
        boxes = np.array([match.box for _, match in things], np.float32).reshape(-1, 6)
        added = FoundObjects(
            boxes=boxes,
            classes=np.array([self._class_names.index(name) for name in names], int),
            scores=np.array([match.confidence for _, match in things], np.float32),
            names=np.array(names, object),
            class_probabilities=np.array([{name: 1.0} for name in names], object),
            colours=np.full((len(things), 3), np.nan),
            colour_names=np.full(len(things), "", object),
        )
        objects = FoundObjects.concatenate([self._detected.objects, added])
        return objects, np.append(self._detected.storeys, self._storeys.storey_of(boxes[:, 2]))

    def _row_of_thing(self, name: str, match: TextMatch) -> int:
        """The row of a thing in a result. It is the same for every sentence that finds it."""
        boxes = np.reshape([kept.box for _, kept in self._things], (-1, 6))
        place = _overlapping(match.box, boxes, _SAME_THING_IOU)
        if place is None:
            place = len(self._things)
            self._things.append((name, match))
        return len(self._detected.objects) + place


def _is_often_missed(phrase: Phrase) -> bool:
    """Whether a phrase names something so small that the detector may have missed some."""
    return bool(head_nouns(phrase.noun) & OFTEN_MISSED)


def _any_fits(referents: Sequence[_Referent]) -> bool:
    return any(referent.match.fits for referent in referents)


def _overlapping(box: np.ndarray, boxes: np.ndarray, min_iou: float) -> int | None:
    """The row of the (K, 6) `boxes` that overlaps `box` most, if by more than `min_iou`."""
    [ious] = box_iou(box[None].astype(np.float32), boxes.astype(np.float32))
    return int(ious.argmax()) if ious.max(initial=0) > min_iou else None
