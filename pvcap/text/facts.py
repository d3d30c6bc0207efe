"""Whether a sentence can be true of an object, given the names and boxes of all in its scene."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pvcap.errors import PvcapError
from pvcap.text.claims import Claim, around_neighbour, read
from pvcap.text.nouns import (
    FURNITURE,
    NAMED_BY_CLASS,
    OFTEN_MISSED,
    SELDOM_MISSED,
    callings,
    heads,
    untold,
)
from pvcap.text.sides import mirror_tokens
from pvcap.text.tokens import tokenize

Objection = Literal["subject", "neighbour", "relation"]

_LEEWAY = {
    **dict.fromkeys(["on", "above", "under"], (0.15, 0.9)),
    **dict.fromkeys(["beside", "end"], (0.25, 1.2)),
    **dict.fromkeys(["near", "front", "behind"], (0.4, 2.0)),
    **dict.fromkeys(["left", "right"], (0.6, 2.2)),
    **dict.fromkeys(["between", "closest", "farthest"], (0.2, 1.2)),
    **dict.fromkeys(["corner", "middle"], (0.2, 2.2)),
    **dict.fromkeys(["floor", "upper", "lower"], (0.35, 1.3)),
    **dict.fromkeys(["large", "small"], (0.5, 2.0)),
    "around": (0.7, 8.0),
    "facing": (1.0, 8.0),
    "wall": (0.4, 2.4),
    "inner": (0.0, 2.0),
}
"""For each relation, the metres by which it may be off: up to a misfit of 0, and at one of 1."""

_MERELY_NEAR = frozenset(["beside", "near", "around", "facing"])
_CLEARLY = 0.07  # the misfit by which another object of the same name must do better
_TRIED = 3  # neighbours, to mend a sentence
_GUESS = 0.25  # the most misfit that rests on where the speaker stood
_SYNONYM = 0.12  # for an anchor by another name, where some object has the very name


def contradicts(
    sentence: str, index: int, names: Sequence[str], boxes: np.ndarray | Sequence[Sequence[float]]
) -> bool:
    """Whether the boxes rule out the sentence for object `index`, or show that it means another.

    `names` are plain, such as 'office chair', and `boxes` are (K, 6) in metres, with z up.
    What it cannot judge, such as a colour, does not count.
    """
    return Facts(names, boxes).objection(tokenize(sentence), index) is not None


class Facts:
    """One scene, to judge many sentences against."""

    def __init__(
        self,
        names: Sequence[str],
        boxes: np.ndarray | Sequence[Sequence[float]],
        complete: bool = False,
    ) -> None:
        """If it is `complete`, as a pseudo frame is, not even a small thing lacks its box."""
        boxes = np.asarray(boxes, float)
        if boxes.shape != (len(names), 6) or not np.isfinite(boxes).all():
            raise PvcapError(f"Give {len(names)} finite boxes of 6 numbers, one for each name.")
        self._names, self._complete = np.array(names), complete
        self._called = dict[str, tuple[np.ndarray, np.ndarray]]()
        self._centres, self._halves = boxes[:, :3], boxes[:, 3:] / 2
        self._low, self._high = self._centres - self._halves, self._centres + self._halves
        self._room = self._low.min(axis=0, initial=np.inf), self._high.max(axis=0, initial=-np.inf)

    def objection(self, tokens: Sequence[str], index: int) -> Objection | None:
        """What is wrong: its `subject`, a `neighbour` that is not near, or another `relation`."""
        if not 0 <= index < len(self._names):
            raise PvcapError(f"There is no object {index} among {len(self._names)}.")
        (subject, claims), name = read(tuple(tokens)), self._names[index]
        if subject and self._misnames(subject, name, claims):
            return "subject"
        if not claims:
            return None
        rows = np.flatnonzero(self._names == name)
        misfits = np.array([self._misfit(claim, rows) for claim in claims]).clip(0, 3)
        own = misfits[:, rows.searchsorted(index)]
        if own.max() <= 1 and own.sum() <= misfits.sum(axis=0).min() + _CLEARLY:
            return None
        return "neighbour" if claims[own.argmax()].relation in _MERELY_NEAR else "relation"

    def mended(self, tokens: Sequence[str], index: int) -> tuple[str, ...] | None:
        """The sentence about the nearest object that makes it true, if it names one neighbour."""
        own, (before, after) = np.array([index]), around_neighbour(tuple(tokens))
        apart = abs(self._centres - self._centres[index]) - self._halves - self._halves[index]
        nearest = np.argsort(np.linalg.norm(apart.clip(0), axis=1), kind="stable")
        for row in nearest[nearest != index][:_TRIED] if before else ():
            other = ["other"] * (self._names[row] == self._names[index] and before[-1] == "the")
            named = (*before, *other, *tokenize(self._names[row].replace("_", " ")), *after)
            if heads(self._names[row]):
                misfit, best = min(
                    (sum(self._misfit(claim, own)[0].clip(0) for claim in read(said).claims), said)
                    for said in (named, mirror_tokens(named) or named)
                )
                if misfit <= _CLEARLY and not self.objection(best, index):
                    return best
        return None

    def _misnames(self, subject: str, name: str, claims: Sequence[Claim]) -> bool:
        """People are loose about small things, and may start with another than their subject."""
        own = callings(name)
        if not own or subject in own:
            return False
        plain = subject not in OFTEN_MISSED and FURNITURE & {subject, *heads(name)}
        later = any(claim.relation == "around" and claim.nouns[0] in own for claim in claims)
        return self._complete or bool(plain and not later)

    def _anchors(self, noun: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows that it may mean, and which of them it only could, as others have that name."""
        if noun not in self._called:
            unnamed = noun not in NAMED_BY_CLASS
            rows = np.flatnonzero(
                [noun in callings(name) or (unnamed and untold(name)) for name in self._names]
            )
            exact = np.array([noun in heads(name) for name in self._names[rows]], bool)
            self._called[noun] = rows, ~exact & exact.any()
        return self._called[noun]

    def _misfit(self, claim: Claim, rows: np.ndarray) -> np.ndarray:
        """For each of `rows`, how badly it fails the claim. Over 1, that is ruled out."""
        relation = claim.relation
        if relation.endswith("most"):
            return _GUESS * self._out_of_turn(claim, rows)
        allowed, limit = _LEEWAY[relation]
        weight = 1 / (limit - allowed)
        if not claim.nouns:
            return weight * np.minimum(self._off_place(relation, rows) - allowed, 1)
        (firsts, _), (anchors, loose) = map(self._anchors, (claim.nouns[0], claim.nouns[-1]))
        if not (len(firsts) and len(anchors)):
            certain = self._complete or (claim.nouns[-1] in SELDOM_MISSED and not len(anchors))
            return np.full(len(rows), np.inf if certain and relation != "around" else 0)
        if (itself := rows[:, None] == anchors).all(axis=1).any():  # 'next to the other chair'
            return np.full(len(rows), np.inf if self._complete and relation != "around" else 0)
        gaps = self._gaps(rows, anchors)
        if relation == "between":
            return np.minimum(self._detour(rows, firsts, anchors) - allowed, 1)
        if relation in ("closest", "farthest"):
            far = gaps + 0.3 * np.linalg.norm(self._offsets(rows, anchors)[..., :2], axis=2) + loose
            if relation == "closest":
                far = np.where(itself, np.inf, far).min(axis=1)
                lag = far - far.min()
            else:
                lag = (far.max(axis=0) - far + loose).min(axis=1)
            return np.minimum(lag - allowed, 1)
        misfit = np.maximum(weight * (gaps - allowed), self._astray(relation, rows, anchors))
        if claim.nouns[0] in OFTEN_MISSED and not self._complete:
            misfit = np.minimum(misfit, 0.8)
        return np.where(itself, np.inf, misfit.clip(0) + _SYNONYM * loose).min(axis=1)

    def _offsets(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        return self._centres[rows, None] - self._centres[anchors]

    def _gaps(self, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        """(rows, anchors), on the floor plan."""
        apart = abs(self._offsets(rows, anchors)) - self._halves[rows, None] - self._halves[anchors]
        return np.linalg.norm(apart[..., :2].clip(0), axis=2)

    def _astray(self, relation: str, rows: np.ndarray, anchors: np.ndarray) -> np.ndarray | float:
        """How far each is from lying in the right direction from each anchor."""
        offsets = self._offsets(rows, anchors)
        if relation == "on":
            sunk = self._low[anchors, 2] + 0.15 - self._low[rows, None, 2]
            return 3 * sunk * (offsets[..., 2] < 0.1)
        if relation in ("above", "under"):
            return 3 * (-offsets[..., 2] if relation == "above" else offsets[..., 2] - 0.2)
        if relation == "end":
            long = self._halves[anchors, :2].argmax(axis=1)
            inside = (self._halves[anchors] - abs(offsets))[:, np.arange(len(anchors)), long]
            return np.minimum(inside - 0.3, _GUESS)
        if relation in _MERELY_NEAR:
            return 0.0
        right, ahead = self._seen(rows, anchors)
        wrong = {
            "left": right + 0.1,
            "right": -right + 0.1,
            "front": ahead - 0.2,
            "behind": -ahead - 0.2,
        }
        return np.minimum(wrong[relation], _GUESS)

    def _seen(self, rows: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far each is to the right of each anchor, and beyond it, from inside the room.

        Both shrink toward the room's middle, where a speaker could stand on any side.
        """
        (low, high), (x, y, _) = (
            np.array(self._room)[:, :2],
            self._offsets(rows, anchors).transpose(2, 0, 1),
        )
        spot = (self._centres[rows, None, :2] + self._centres[anchors, :2]) / 2
        to_wall = np.exp((spot - high) / 0.7) - np.exp((low - spot) / 0.7)
        gaze = (2 * spot - low - high) / (high - low).clip(0.1) + 0.4 * to_wall
        gaze /= np.linalg.norm(gaze, axis=2, keepdims=True).clip(2)
        return x * gaze[..., 1] - y * gaze[..., 0], x * gaze[..., 0] + y * gaze[..., 1]

    def _out_of_turn(self, claim: Claim, rows: np.ndarray) -> np.ndarray:
        """Whether too many of its kind, or too few, lie farther out."""
        inward = self._seen(rows, rows)[0] * (-1 if claim.relation == "rightmost" else 1)
        close = self._gaps(rows, rows) < 1.5 * (1 + claim.rank)
        surely, maybe = ((inward > 0.1) & close).sum(axis=1), (inward > -0.1).sum(axis=1) - 1
        return (surely > claim.rank) | (maybe < claim.rank)

    def _detour(self, rows: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """What it adds, at least, to the way from one of `firsts` to one of `seconds`."""
        to_first, to_second, direct = (
            np.where(a[:, None] == b, np.nan, np.linalg.norm(self._offsets(a, b)[..., :2], axis=2))
            for a, b in ((rows, firsts), (rows, seconds), (firsts, seconds))
        )
        detours = to_first[..., None] + to_second[:, None] - direct
        return np.nan_to_num(np.fmin.reduce(detours.reshape(len(rows), -1), axis=1))

    def _off_place(self, place: str, rows: np.ndarray) -> np.ndarray:
        """The walls are taken to lie round all the boxes."""
        to_walls = np.minimum(self._low[rows] - self._room[0], self._room[1] - self._high[rows])
        sizes = np.linalg.norm(self._halves[rows], axis=1).clip(0.01)
        along = self._centres[rows, np.ptp(self._centres[rows, :2], axis=0).argmax()]
        heights = self._centres[rows, 2]
        return {
            "corner": to_walls[:, :2].max(axis=1),
            "wall": to_walls[:, :2].min(axis=1),
            "middle": 1.2 - to_walls[:, :2].min(axis=1),
            "floor": self._low[rows, 2] - min(self._room[0][2], 0),
            "large": np.log(sizes.max() / sizes),
            "small": np.log(sizes / sizes.min()),
            "inner": 0.5 * np.isin(np.arange(len(rows)), [along.argmin(), along.argmax()]),
            "upper": heights.max() - heights,
            "lower": heights - heights.min(),
        }[place]
