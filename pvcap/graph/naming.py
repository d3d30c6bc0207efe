"""How well a noun fits each object's class."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pvcap.text.nouns import (
    HYPONYMS,
    ROOM_CONTENTS,
    SELDOM_MISSED,
    canonical,
    head_nouns,
    is_generic,
    name_words,
    related_nouns,
)
from pvcap.text.phrases import Nouns


class NameMatch(IntEnum):
    """How a noun stands to a class name, from the best fit to the worst."""

    VERBATIM = 0
    SYNONYM = 1  # 'couches' for a sofa
    BROADER = 2  # 'chair' for an office chair
    NARROWER = 3  # 'kitchen chair' for a chair
    SIBLING = 4  # 'kitchen chair' for an office chair
    FAMILY = 5  # 'desk' for a table
    PARTIAL = 6  # 'toilet seat' for a toilet
    GENERIC = 7  # 'lamp' for one of the 'others'
    NONE = 8


_LOG_LIKELIHOODS = np.array([0, -1.2, -2.2, -1.4, -2.8, -4.0, -4.2, -6.0, -13])  # by NameMatch
_MIN_LOG_LIKELIHOOD = -7.5  # of a candidate
_MAX_DEFICIT = 4.6  # of a candidate's log-likelihood, below the best
_MAX_GENERIC_SHARE = 0.2  # of a scene's objects, for its names to count as fine
_NAMED_BY_CLASS = SELDOM_MISSED | {"cabinet", "counter", "curtain", "picture", "window", "door"}


class Candidates(NamedTuple):
    """The C objects that a noun may mean."""

    rows: np.ndarray
    """(C,) their rows."""
    log_likelihoods: np.ndarray
    """(C,) how well the noun fits each. The best possible is 0."""
    matches: np.ndarray
    """(C, 9) the probability of each `NameMatch`."""

    def take(self, selection: np.ndarray) -> "Candidates":
        """Return those that `selection`, a mask or indices, picks."""
        return Candidates(*(array[selection] for array in self))


@lru_cache(1 << 16)
def match_name(noun: tuple[str, ...], name: str) -> NameMatch:
    """Compare a sentence's `noun`, given as words, with a class `name`."""
    words = name_words(name)
    if noun == words:
        return NameMatch.VERBATIM
    heads = head_nouns(noun)
    if noun == ("object",):
        return NameMatch.SYNONYM if is_generic(name) else NameMatch.SIBLING
    if is_generic(name):
        return NameMatch.NONE if heads & _NAMED_BY_CLASS else NameMatch.GENERIC
    name_heads = head_nouns(words)
    noun_set = set(canonical(noun))
    name_set = set(canonical(words))
    if noun_set == name_set:
        return NameMatch.SYNONYM
    if heads & name_heads:
        if noun_set < name_set:
            return NameMatch.BROADER
        return NameMatch.NARROWER if name_set < noun_set else NameMatch.SIBLING
    whole_noun = " ".join(canonical(noun))
    if name_heads & HYPONYMS.get(whole_noun, frozenset()):
        return NameMatch.BROADER
    if heads & HYPONYMS.get(" ".join(canonical(words)), frozenset()):
        return NameMatch.NARROWER
    if (heads & related_nouns(words)) or name_heads & ROOM_CONTENTS.get(whole_noun, frozenset()):
        return NameMatch.FAMILY
    if len(name_set) > 1 and name_set < noun_set:  # 'toilet paper holder'
        return NameMatch.FAMILY
    if name_heads & noun_set or (heads & name_set and whole_noun not in ROOM_CONTENTS):
        return NameMatch.PARTIAL
    return NameMatch.NONE


class NameIndex:
    """The classes of a scene's K objects, to look up by noun.

    Args:
        names: Each object's class.
        class_probabilities: For each object, the probability of each class that it may have.
            By default its name is certain.
    """

    def __init__(
        self, names: Sequence[str], class_probabilities: Sequence[Mapping[str, float]] | None
    ) -> None:
        self.names = names
        distributions = class_probabilities or [{} for _ in names]
        self.classes = sorted({*names}.union(*distributions))
        columns = {name: column for column, name in enumerate(self.classes)}
        self.class_ids = np.array([columns[name] for name in names], int)
        self.probabilities = np.zeros((len(names), len(self.classes)))
        for row, distribution in enumerate(distributions):
            for name, probability in distribution.items():
                self.probabilities[row, columns[name]] = probability
        is_certain = self.probabilities.sum(axis=1) == 0
        self.probabilities[is_certain, self.class_ids[is_certain]] = 1
        self.probabilities /= self.probabilities.sum(axis=1, keepdims=True)
        # Among ScanRefer's 18 classes a lamp is one of the 'others', but not where it has a name.
        generic_share = sum(map(is_generic, names)) / max(len(names), 1)
        self.has_fine_names = generic_share < _MAX_GENERIC_SHARE
        self._nouns = [name_words(name) for name in self.classes if not is_generic(name)]
        self._class_heads = [head_nouns(name_words(name)) for name in self.classes]
        self._candidates: dict[tuple[str, ...], Candidates] = {}

    def nouns_in(self, tokens: Sequence[str]) -> Nouns:
        """Return the class names whose words are all among `tokens`, for the parser."""
        present = set(tokens)
        return frozenset(noun for noun in self._nouns if noun and present.issuperset(noun))

    def has_head(self, nouns: frozenset[str]) -> np.ndarray:
        """Return (K,) whether each object's name ends in one of the canonical `nouns`."""
        by_class = [not nouns.isdisjoint(heads) for heads in self._class_heads]
        return np.array(by_class, bool)[self.class_ids]

    def candidates(self, noun: tuple[str, ...]) -> Candidates:
        """Return the objects that `noun` may mean. An empty noun may mean any."""
        if noun not in self._candidates:
            levels = [
                match_name(noun, name) if noun else NameMatch.BROADER for name in self.classes
            ]
            self._candidates[noun] = self.candidates_by_class(levels)
        return self._candidates[noun]

    def namesakes(self, row: int) -> Candidates:
        """Return the objects that have the same name as the one in `row`, with that one."""
        rows = np.flatnonzero(self.class_ids == self.class_ids[row])
        matches = np.eye(len(NameMatch))[np.full(len(rows), NameMatch.FAMILY)]
        return Candidates(rows, matches @ _LOG_LIKELIHOODS, matches)

    def candidates_by_class(self, levels: Sequence[NameMatch]) -> Candidates:
        """Return the likely objects, given how well each of `classes` fits: its `levels`."""
        matches = self.probabilities @ np.eye(len(NameMatch))[np.array(levels, int)]
        log_likelihoods = np.log(matches @ np.exp(_LOG_LIKELIHOODS))
        least = max(log_likelihoods.max(initial=-np.inf) - _MAX_DEFICIT, _MIN_LOG_LIKELIHOOD)
        rows = np.flatnonzero(log_likelihoods > least)
        return Candidates(rows, log_likelihoods[rows], matches[rows])
