"""Choosing the caption that stays true even where the detector is a little wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pvcap.geometry.barriers import Barriers
from pvcap.graph import MAX_OBJECTS, MAX_TOKENS, SceneGraph
from pvcap.graph.colours import colour_probabilities
from pvcap.graph.describing import is_plural_name
from pvcap.graph.relations import NEAR_METRES
from pvcap.graph.repair import Tokens
from pvcap.model.inference.objects import FoundObjects
from pvcap.text import tokenize
from pvcap.text.claims import Claim
from pvcap.text.colour_names import COLOUR_NAMES
from pvcap.text.parser import parse

# Corpora for grounding have sentences that start so. They are requests, and not captions.
_COMMANDS = {"find", "choose", "select", "pick", "look"}
_PLACES = {"corner", "central", "hung", "wall", "floor"}
_MIN_TRUST = 0.65  # an anchor's score, times the probability of its class
_MIN_RELATIVE_TRUST = 0.7  # of the scene's highest, for a detector whose scores are all low
_POOR_ANCHORS = ("door frame",)  # any gap in a scanned wall looks like one
_MAX_CONTEXT = 48  # the nearest objects that a sentence is tested among
_FACE_ERROR_METRES = 0.05  # the standard deviation of the position of a detected box's face
_NUM_TRIALS = 4  # with the faces moved at random. Each move is also tried in reverse.
_NUM_REPAIRS = 2
_NUM_DESCRIPTIONS = 6


class CaptionChooser:
    """Chooses captions for the K objects that a detector found in one scene.

    An anchor is an object that a caption names to say where its subject is. It must be one that
    the detector is sure of, and on the subject's side of any wall.

    Args:
        objects: The objects.
        xyz: (N, 3) the scene's points, in metres.
        min_score: A fainter object gets a caption, but has no part in any other's.
    """

    def __init__(self, objects: FoundObjects, xyz: np.ndarray, min_score: float) -> None:
        self._objects = _with_clear_colours(objects)
        self._barriers = Barriers(xyz)
        best_first = np.argsort(-objects.scores, kind="stable")[: MAX_OBJECTS - 1]
        self._listed = best_first[objects.scores[best_first] > min_score]
        self._listed_graph = self._objects.take(self._listed).graph()
        certainty = [max(names.values(), default=0) for names in objects.class_probabilities]
        trust = objects.scores * certainty
        min_trust = min(_MIN_TRUST, _MIN_RELATIVE_TRUST * trust.max(initial=0))
        self._is_trusted = (trust >= min_trust) & ~np.isin(objects.names, _POOR_ANCHORS)

    def choose(self, row: int, candidates: Sequence[Tokens]) -> Tokens:
        """Return the first true candidate; else a repaired one; else the graph's description.

        A sentence must be true of the boxes as they are. Of those, the first is taken that is
        also true in every trial with moved boxes, or else the one that is true in most.

        Args:
            row: The object.
            candidates: The caption head's sentences, best first.
        """
        if row in self._listed:
            graph = self._listed_graph
            graph_row = self._listed.tolist().index(row)
        else:
            graph = self._objects.take(np.append(self._listed, row)).graph()
            graph_row = len(self._listed)
        context = self._context(row)
        trials = (
            [moved.graph() for moved in _with_moved_faces(context)] if row in self._listed else []
        )

        best = tuple(tokenize(graph.introduce(graph_row)))
        most_passes = -1
        for tokens in _sentences(context.graph(), candidates):
            claims = parse(tokens).subject.claims
            is_suitable = bool(_locations(claims)) and self._is_plain(claims, row)
            is_suitable &= "also" not in tokens or len(_locations(claims)) > 1
            if not is_suitable or not graph.confirms(tokens, graph_row):
                continue
            passes = sum(trial.confirms(tokens, 0) for trial in trials)
            if passes > most_passes:
                best = tokens
                most_passes = passes
            if passes == len(trials):
                break
        return _with_another(best, graph, graph_row)

    def _context(self, row: int) -> FoundObjects:
        """The object, then those round it. Any that may not be an anchor is only an "object"."""
        boxes = self._objects.boxes
        others = self._listed[self._listed != row]
        axis_gaps = (
            abs(boxes[others, :3] - boxes[row, :3]) - (boxes[others, 3:] + boxes[row, 3:]) / 2
        )
        gaps = np.linalg.norm(axis_gaps.clip(0), axis=1)
        nearest = np.argsort(gaps, kind="stable")[:_MAX_CONTEXT]
        context = self._objects.take(np.append(row, others[nearest]))
        for position, (other, gap) in enumerate(
            zip(others[nearest], gaps[nearest], strict=True), 1
        ):
            is_anchor = self._is_trusted[other] and not _is_small_and_over(boxes[other], boxes[row])
            if is_anchor and gap <= NEAR_METRES:
                is_anchor = not self._barriers.separate(boxes[row], boxes[other])
            if not is_anchor:
                context.names[position] = "object"
                context.class_probabilities[position] = {"object": 1.0}
        return context

    def _is_plain(self, claims: Sequence[Claim], row: int) -> bool:
        """Whether the claims give no other colour, nothing twice, and nothing hard to know."""
        colours = {claim.wording for claim in claims if claim.relation == "colour"}
        anchors = [anchor.noun for claim in claims for anchor in claim.anchors]
        # "In front of" needs a box's heading, and "second closest" that no object was missed.
        is_fragile = any(claim.relation == "front" or claim.rank for claim in claims)
        relations = [claim.relation for claim in claims if claim.anchors]
        is_repetitive = len(set(anchors)) < len(anchors) or len(set(relations)) < len(relations)
        return colours <= {self._objects.colour_names[row]} and not (is_fragile or is_repetitive)


def _sentences(graph: SceneGraph, candidates: Sequence[Tokens]) -> Iterator[Tokens]:
    """Yield the sentences that `graph` confirms of its first object, in order of preference."""
    candidates = [
        tokens
        for tokens in candidates
        if 0 < len(tokens) <= MAX_TOKENS and tokens[0] not in _COMMANDS
    ]
    yield from (tokens for tokens in candidates if graph.confirms(tokens, 0))
    for tokens in candidates[:_NUM_REPAIRS]:
        if repaired := graph.repair(tokens, 0):
            yield repaired
    for sentence in graph.descriptions(0, _NUM_DESCRIPTIONS):
        yield tuple(tokenize(sentence))


def _with_another(tokens: Tokens, graph: SceneGraph, row: int) -> Tokens:
    """Say "another chair" for "the other chair", if the object in `row` has several namesakes."""
    name = graph.names[row]
    if graph.names.count(name) <= 2 or is_plural_name(name):
        return tokens
    return tuple(" ".join(tokens).replace(" the other ", " another ").split())


def _locations(claims: Sequence[Claim]) -> list[Claim]:
    """The claims that say where the object is."""
    return [claim for claim in claims if claim.anchors or claim.relation in _PLACES]


def _is_small_and_over(box: np.ndarray, other: np.ndarray) -> bool:
    """Whether `box` is to `other` as a pillow to a bed, which nobody finds by its pillow."""
    is_within_footprint = (abs(box[:2] - other[:2]) < other[3:5] / 2).all()
    return bool(is_within_footprint and box[2] > other[2] and box[3:].prod() < other[3:].prod() / 2)


def _with_clear_colours(objects: FoundObjects) -> FoundObjects:
    """Keep a mean colour only if it has the name that most of the object's points have."""
    likeliest = colour_probabilities(objects.colours, objects.names.tolist()).argmax(axis=1)
    is_clear = np.take(COLOUR_NAMES, likeliest) == objects.colour_names
    return replace(objects, colours=np.where(is_clear[:, None], objects.colours, np.nan))


def _with_moved_faces(objects: FoundObjects) -> Iterator[FoundObjects]:
    """Yield the objects `_NUM_TRIALS` times, with boxes as far off as a detector's may be."""
    rng = np.random.default_rng(0)
    for _ in range(_NUM_TRIALS // 2):
        low_moves, high_moves = rng.normal(0, _FACE_ERROR_METRES, (2, len(objects), 3))
        changes = np.hstack([(low_moves + high_moves) / 2, high_moves - low_moves])
        for boxes in (objects.boxes + changes, objects.boxes - changes):
            boxes[:, 3:] = boxes[:, 3:].clip(0.01)
            yield replace(objects, boxes=boxes)
