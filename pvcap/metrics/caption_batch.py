"""The captions that a metric is asked to score, and the work on them that metrics share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, count

import numpy as np

from pvcap.metrics.ngrams import NgramComparison, PackedSentences, References


class CaptionBatch:
    """K candidate captions, each with the reference sentences of the object that it describes.

    Iterating gives K pairs of a candidate and its references. Every sentence is a string of tokens
    with spaces between them.

    Args:
        candidates: The K captions to score.
        object_references: For each object of the corpus, one or more reference sentences.
        object_rows: (K,) the object that each candidate describes. By default there is one
            candidate for each object, in order.

    Attributes:
        candidates: The K captions to score.
        object_references: The whole corpus, with each object once. Corpus statistics, such as
            document frequencies, should come from here.
        object_rows: (K,) each candidate's position in `object_references`.
    """

    def __init__(
        self,
        candidates: Sequence[str],
        object_references: Sequence[Sequence[str]],
        object_rows: np.ndarray | None = None,
    ) -> None:
        self.candidates = list(candidates)
        self.object_references = list(object_references)
        self.object_rows = np.arange(len(candidates)) if object_rows is None else object_rows

    def __len__(self) -> int:
        """The number of candidates."""
        return len(self.candidates)

    def __iter__(self) -> Iterator[tuple[str, Sequence[str]]]:
        """Yield each candidate with its references."""
        return zip(self.candidates, self.references, strict=True)

    @cached_property
    def references(self) -> list[Sequence[str]]:
        """For each of the K candidates, the reference sentences of its object."""
        return [self.object_references[row] for row in self.object_rows]

    @cached_property
    def sentences(self) -> list[str]:
        """Every reference of the corpus, and then every candidate."""
        return [*chain(*self.object_references), *self.candidates]

    @cached_property
    def encoded(self) -> tuple[References, PackedSentences]:
        """The result of `encode()`, computed once for all metrics."""
        return self.encode()

    @cached_property
    def ngram_comparison(self) -> NgramComparison:
        """The one pass over the n-grams that serves CIDEr and every order of BLEU."""
        references, candidates = self.encoded
        return references.compare(candidates, self.object_rows)

    def encode(self, separator: str | None = None) -> tuple[References, PackedSentences]:
        """Split the sentences into words, and give each distinct word a token id.

        Args:
            separator: What to split at, as for `str.split`. By default, any run of white space.

        Returns:
            The prepared references, and the candidates in the same token ids.
        """
        sentences = [sentence.split(separator) for sentence in self.sentences]
        starts = np.cumsum([0, *map(len, sentences)])
        vocabulary = defaultdict[str, int](count().__next__)  # a new word takes the next id
        token_ids = map(vocabulary.__getitem__, chain.from_iterable(sentences))
        words = np.fromiter(token_ids, np.int64, starts[-1])

        sentences_per_object = list(map(len, self.object_references))
        num_references = sum(sentences_per_object)
        boundary = starts[num_references]
        references = PackedSentences(words[:boundary], starts[: num_references + 1])
        candidates = PackedSentences(words[boundary:], starts[num_references:] - boundary)
        return References.from_packed(references, sentences_per_object), candidates
