"""Choosing among sampled captions: minimum Bayes risk decoding under CIDEr-D."""

from collections.abc import Sequence

from pvcap.metrics import References
from pvcap.model.records import Tokens
from pvcap.text import Vocabulary

# CIDEr's documents are the objects. Among few, words that all of them have would get no weight at
# all, so blank documents make up this number.
_MIN_DOCUMENTS = 8


def consensus_indices(captions: Sequence[Sequence[Tokens]], vocabulary: Vocabulary) -> list[int]:
    """For each object, which of its captions has the best CIDEr-D against them all.

    Args:
        captions: One or more for each object of a frame. The objects together weigh the words.
        vocabulary: It has all their words.
    """
    word_ids = [
        [vocabulary.encode(tokens, len(tokens) + 1) for tokens in group] for group in captions
    ]
    blank_documents = [[[Vocabulary.PAD]]] * max(_MIN_DOCUMENTS - len(word_ids), 0)
    references = References(word_ids + blank_documents)
    return [
        int(references.cider(group, [row] * len(group)).argmax())
        for row, group in enumerate(word_ids)
    ]
