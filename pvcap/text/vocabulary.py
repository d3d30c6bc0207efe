"""A word-level vocabulary."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self


class Vocabulary:
    """Words and their ids. The first three ids are markers, which no word can collide with."""

    PAD, UNKNOWN, END = range(3)
    _MARKERS = 3

    def __init__(self, words: Iterable[str] = ()) -> None:
        self.words = tuple(words)
        self._ids = {word: i for i, word in enumerate(self.words, self._MARKERS)}

    @classmethod
    def from_sentences(cls, sentences: Iterable[Sequence[str]]) -> Self:
        """Every word of the tokenised `sentences`, commonest first."""
        counts = Counter(word for sentence in sentences for word in sentence)
        return cls(sorted(counts, key=lambda word: (-counts[word], word)))

    def __len__(self) -> int:
        return self._MARKERS + len(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._ids

    def encode(self, tokens: Sequence[str], length: int) -> list[int]:
        """At most `length` ids, of which the last is always END."""
        return [self._ids.get(word, self.UNKNOWN) for word in tokens[: length - 1]] + [self.END]

    def decode(self, ids: Iterable[int]) -> tuple[str, ...]:
        """The words among `ids`, without markers."""
        return tuple(self.words[i - self._MARKERS] for i in ids if i >= self._MARKERS)
