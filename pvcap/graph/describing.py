"""Writing true sentences about an object, from the facts that the rules bear out."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pvcap.graph.features import SceneFeatures
from pvcap.graph.naming import NameMatch
from pvcap.graph.relations import FALSE, NEAR_METRES, TRUE, UNSURE
from pvcap.graph.verification import Verifier
from pvcap.text.claims import Claim, Entity
from pvcap.text.colour_names import COLOUR_NAMES
from pvcap.text.nouns import PLURAL_NAMES, head_nouns, is_generic, name_words

RELATION_PHRASES = {
    "on": ("on top of", 2.5),
    "in": ("set in", 1.5),
    "under": ("under", 1.1),
    "above": ("above", 1.2),
    "at": ("at", 1.7),
    "left": ("to the left of", 2.0),
    "right": ("to the right of", 2.0),
    "front": ("in front of", 1.1),
    "next": ("next to", 0.7),
    "near": ("near", -0.3),
}
"""The relations that descriptions state: the words for each, and how readily people use it."""

_PLACE_PHRASES = {
    "corner": ("in the corner of the room", 1.3),
    "central": ("in the center of the room", 1.0),
    "hung": ("on the wall", 0.7),
    "wall": ("against the wall", 0.2),
    "floor": ("on the floor", -0.2),
}
_SIZE_WORDS = {"large": "largest", "small": "smallest", "top": "highest", "bottom": "lowest"}
# How much more readily than their sizes suggest people name these as anchors.
_LANDMARK_BONUSES = {
    frozenset(["bed", "sofa", "toilet", "desk", "table", "sink", "bathtub"]): 0.9,
    frozenset(["chair", "armchair", "door", "bookshelf", "trash can"]): 0.5,
    frozenset(["curtain", "mirror", "vanity", "lamp", "book", "backpack"]): -0.4,
    frozenset(["door frame"]): -0.8,
}
_ORDINALS = ("", "second ", "third ")
_MIN_COLOUR_PROBABILITY = 0.5  # for a colour to be clear
_MAX_CLOSEST_METRES = 1.5
_MIN_ANCHOR_CONFIDENCE = 0.5  # as a share of the scene's highest
_MAX_NEIGHBOURS = 6
_MAX_LANDMARKS = 10
_MAX_FACTS = 12
_SECOND_FACT_COST = 2.2
_SUPERLATIVE_COST = 1.6
_CONFUSION_COST = 6.0
_CONFUSION = {TRUE: 1.0, UNSURE: 0.15, FALSE: 0.0}  # of a rival, by the verdict on it


class Statement(NamedTuple):
    """Something that is true of an object."""

    relation: str
    """A relation or an attribute."""
    phrase: str
    """Words that can follow 'it is'."""
    anchors: tuple[int, ...]
    """The rows that it names."""
    salience: float
    """How readily a person would say it."""
    claim: Claim
    """Its parsed form."""

    @property
    def is_superlative(self) -> bool:
        """Whether the phrase repeats the noun, as in 'the chair closest to the door'."""
        return self.phrase.startswith("the ")


def with_article(phrase: str, name: str) -> str:
    """Put 'a', 'an' or 'some' before a `phrase` about an object of the class `name`."""
    if is_plural_name(name):
        return f"some {phrase}"
    return f"an {phrase}" if phrase[0] in "aeiou" else f"a {phrase}"


def is_plural_name(name: str) -> bool:
    """Return whether a class `name` takes a plural verb."""
    return name in PLURAL_NAMES or (name.endswith("s") and not name.endswith(("ss", "us")))


def _confusions(verdicts: np.ndarray) -> np.ndarray:
    return np.array([_CONFUSION[verdict] for verdict in verdicts.tolist()])


class Describer:
    """Finds what can be said of each of a scene's K objects.

    Args:
        scene: The scene's features.
        verifier: The judge of claims about that scene.
        confidences: (K,) the detector's confidence in each object.
    """

    def __init__(self, scene: SceneFeatures, verifier: Verifier, confidences: np.ndarray) -> None:
        self._scene = scene
        self._layout = scene.layout
        self._verifier = verifier
        names = scene.layout.names
        self.nouns = [
            "object" if is_generic(name) else " ".join(name_words(name)) or "object"
            for name in names.names
        ]
        """What to call each object."""
        certainty = names.probabilities[np.arange(len(confidences)), names.class_ids]
        relative_confidence = certainty * confidences / max(confidences.max(), 1e-6)
        self._is_anchor = np.array([noun != "object" for noun in self.nouns])
        self._is_anchor &= relative_confidence >= min(
            _MIN_ANCHOR_CONFIDENCE, np.median(relative_confidence)
        )
        self._class_counts = np.bincount(names.class_ids)[names.class_ids]
        self._prominence = (
            0.3 * np.minimum(self._layout.sizes.max(axis=1), 1.2)
            + 0.18 * np.log(self._layout.volumes)
            + sum(bonus * names.has_head(heads) for heads, bonus in _LANDMARK_BONUSES.items())
            + 2 * (relative_confidence - 1)
        )

    def colour(self, row: int) -> str:
        """Return the colour of the object in `row`, or '' if it is not clear."""
        probabilities = self._scene.colour_probabilities[row]
        is_clear = probabilities.max() > _MIN_COLOUR_PROBABILITY
        return COLOUR_NAMES[probabilities.argmax()] if is_clear else ""

    def anchor_phrase(self, row: int, anchor: int) -> str:
        """Return the words for an `anchor`, in a sentence about the object in `row`."""
        noun = self.nouns[anchor]
        if noun != self.nouns[row]:
            return f"the {noun}"
        is_only_other = self._class_counts[row] == 2 or is_plural_name(noun)
        return f"the other {noun}" if is_only_other else f"another {noun}"

    def neighbours(self, row: int) -> list[int]:
        """Return the objects near the one in `row` that make good anchors, best first."""
        gaps = self._layout.gaps[row]
        rows = np.flatnonzero((gaps <= NEAR_METRES) & self._is_anchor)
        rows = rows[rows != row]
        return rows[np.argsort(-self._anchor_salience(row)[rows], kind="stable")].tolist()

    def _anchor_salience(self, row: int) -> np.ndarray:
        layout = self._layout
        is_namesake = layout.names.class_ids == layout.names.class_ids[row]
        remoteness = 0.65 * layout.gaps[row] + 0.5 * layout.distances[row]
        return 1 + self._prominence - remoteness + 0.2 * is_namesake

    def _entity(self, row: int) -> Entity:
        return Entity(tuple(self.nouns[row].split()))

    def relations(self, row: int, with_sides: bool = True) -> list[Statement]:
        """Return the most telling relation of an object to each neighbour, best first.

        Args:
            row: The object.
            with_sides: Whether to use left and right, which need an agreed viewpoint.
        """
        options = [name for name in RELATION_PHRASES if with_sides or name not in ("left", "right")]
        rules = self._verifier.rules
        saliences = self._anchor_salience(row)
        neighbours = self.neighbours(row)
        supports = [anchor for anchor in neighbours if rules.holds("on")[row, anchor] == TRUE]
        statements = []
        for anchor in dict.fromkeys(supports + neighbours[:_MAX_NEIGHBOURS]):
            relation = next(name for name in options if rules.holds(name)[row, anchor] == TRUE)
            words, salience = RELATION_PHRASES[relation]
            if relation == "on" and self._layout.clearances[row, anchor] < -0.1:
                words = "on"
            if relation == "under" and rules.holds("on")[anchor, row] == TRUE:
                salience -= 1.2  # few say that a desk is under its lamp
            phrase = f"{words} {self.anchor_phrase(row, anchor)}"
            claim = Claim(relation, (self._entity(anchor),))
            statements.append(
                Statement(relation, phrase, (anchor,), salience + saliences[anchor], claim)
            )
        return sorted(statements, key=lambda statement: -statement.salience)

    def places(self, row: int) -> Iterator[Statement]:
        """Yield where in the room the object in `row` is."""
        for place, (phrase, salience) in _PLACE_PHRASES.items():
            if self._verifier.rules.place(place)[row] == TRUE:
                yield Statement(place, phrase, (), salience + 0.5, Claim(place))
                return

    def _betweens(self, row: int) -> Iterator[Statement]:
        pairs = list(combinations(self.neighbours(row)[:4], 2))
        pairs = [pair for pair in pairs if self.nouns[pair[0]] != self.nouns[pair[1]]]
        if not pairs:
            return
        firsts, seconds = np.array(pairs).T
        verdict = self._verifier.rules.between(np.array([row]), firsts, seconds)[0]
        for place in np.flatnonzero(verdict == TRUE)[:1]:
            pair = pairs[place]
            phrase = "between " + " and ".join(self.anchor_phrase(row, anchor) for anchor in pair)
            salience = 0.9 + self._anchor_salience(row)[list(pair)].mean()
            claim = Claim("between", tuple(self._entity(anchor) for anchor in pair))
            yield Statement("between", phrase, pair, salience, claim)

    def _superlatives(self, row: int, rivals: np.ndarray) -> Iterator[Statement]:
        """What may be true of it alone. The verifier has yet to agree."""
        layout = self._layout
        noun = self.nouns[row]
        for relation, word in _SIZE_WORDS.items():
            yield Statement(relation, f"the {word} {noun}", (), 0.2, Claim(relation, (), word))
        is_landmark = self._is_anchor & (self._class_counts == 1)
        is_landmark &= self._verifier.name_levels(self._entity(row).noun) > NameMatch.SIBLING
        landmarks = np.flatnonzero(is_landmark)
        landmarks = landmarks[np.argsort(-self._prominence[landmarks], kind="stable")]
        for anchor in landmarks[:_MAX_LANDMARKS].tolist():
            excess = layout.distances[rivals, anchor] - layout.distances[row, anchor]
            clarity = min(np.abs(excess).min(), 0.8)
            for relation, words, rank in (
                ("closest", "closest to", int((excess < 0).sum())),
                ("farthest", "farthest from", int((excess > 0).sum())),
            ):
                is_too_far = (
                    relation == "closest" and layout.gaps[row, anchor] > _MAX_CLOSEST_METRES
                )
                if rank >= len(_ORDINALS) or 2 * rank > len(rivals) or is_too_far:
                    continue
                phrase = f"the {noun} {_ORDINALS[rank]}{words} the {self.nouns[anchor]}"
                salience = 0.5 * self._prominence[anchor] + 1.5 * clarity - 1.2 * rank
                salience -= _SUPERLATIVE_COST
                salience += 0.5 * (relation == "closest")
                claim = Claim(relation, (self._entity(anchor),), rank=rank)
                yield Statement(relation, phrase, (anchor,), salience, claim)

    def sentences(self, row: int) -> Iterator[str]:
        """Yield sentences about the object in `row`. Those that best single it out come first."""
        levels = self._verifier.name_levels(self._entity(row).noun)
        class_ids = self._layout.names.class_ids
        rivals = np.flatnonzero((levels <= NameMatch.SYNONYM) | (class_ids == class_ids[row]))
        rivals = rivals[rivals != row]
        statements = [*self.relations(row), *self._betweens(row), *self.places(row)]
        if len(rivals):
            statements += self._superlatives(row, rivals)

        colour = self.colour(row)
        likeness = np.ones(len(rivals))
        if colour:
            verdict = self._verifier.judge_claim(Claim("colour", (), colour), levels)
            likeness = np.sqrt(_confusions(verdict[rivals]))
        confusions: dict[str, np.ndarray] = {}
        kept: list[Statement] = []
        for statement in sorted(statements, key=lambda statement: -statement.salience):
            if statement.phrase in confusions or len(kept) == _MAX_FACTS:
                continue
            verdict = self._verifier.judge_claim(statement.claim, levels)
            if verdict[row] == TRUE:
                confusions[statement.phrase] = _confusions(verdict[rivals])
                kept.append(statement)

        def merit(choice: tuple[Statement, ...]) -> float:
            confusion = np.prod([likeness, *(confusions[s.phrase] for s in choice)], axis=0).sum()
            salience = np.mean([statement.salience for statement in choice])
            salience -= _SECOND_FACT_COST * (len(choice) - 1)
            return salience - _CONFUSION_COST * confusion / (1 + confusion)

        choices: list[tuple[Statement, ...]] = [(statement,) for statement in kept]
        choices += [pair for pair in combinations(kept, 2) if self._go_together(*pair)]
        for choice in sorted(choices, key=merit, reverse=True):
            yield self._worded(row, colour, choice)
        yield self._worded(row, colour, ())

    def bare_sentence(self, row: int) -> str:
        """Return a sentence that only names the object in `row`."""
        return self._worded(row, "", ())

    def _go_together(self, first: Statement, second: Statement) -> bool:
        heads = [
            {head for row in statement.anchors for head in head_nouns(self._entity(row).noun)}
            for statement in (first, second)
        ]
        are_superlatives = first.is_superlative and second.is_superlative
        return not (heads[0] & heads[1] or are_superlatives)

    def _worded(self, row: int, colour: str, statements: tuple[Statement, ...]) -> str:
        noun = self.nouns[row]
        is_plural = is_plural_name(noun)
        opening = "these are" if is_plural else "this is"
        verb = "are" if is_plural else "is"
        pronoun = "they" if is_plural else "it"
        clauses = [f"{opening} {with_article(f'{colour} {noun}'.strip(), noun)}."]
        phrases = [s.phrase for s in statements if not s.is_superlative]
        if phrases:
            is_repeated = any(self.nouns[a] == noun for s in statements for a in s.anchors)
            topic = pronoun if is_repeated else f"the {noun}"
            clauses.append(f"{topic} {verb} {' and '.join(phrases)}.")
        clauses += [f"{pronoun} {verb} {s.phrase}." for s in statements if s.is_superlative]
        return " ".join(clauses)
