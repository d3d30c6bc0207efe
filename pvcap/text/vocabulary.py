"""A word-level vocabulary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self


class Vocabulary:
    """Words and their ids. The first three ids are markers, which no word can collide with.

    Args:
        words: The words, in the order of their ids.
    """

    PAD, UNKNOWN, END = range(3)
    _NUM_MARKERS = 3

    def __init__(self, words: Iterable[str] = ()) -> None:
        self.words = tuple(words)
        self._ids = {word: id_ for id_, word in enumerate(self.words, self._NUM_MARKERS)}

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sequence[str]]) -> Self:
        """Build the vocabulary of the tokenised `sentences`, with the commonest word first."""
        counts = Counter(word for sentence in sentences for word in sentence)
        return cls(sorted(counts, key=lambda word: (-counts[word], word)))

    def __len__(self) -> int:
        return self._NUM_MARKERS + len(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def encode(self, tokens: Sequence[str], length: int) -> list[int]:
        """Return the ids of `tokens`: at most `length`, of which the last is always `END`."""
        return [self._ids.get(word, self.UNKNOWN) for word in tokens[: length - 1]] + [self.END]

    def decode(self, ids: Iterable[int]) -> tuple[str, ...]:
        """Return the words among `ids`, without markers."""
        first_word = self._NUM_MARKERS
        return tuple(self.words[id_ - first_word] for id_ in ids if id_ >= first_word)
