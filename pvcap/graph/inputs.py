"""Checks of what a scene graph is given."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pvcap.errors import PvcapError
from pvcap.text.tokens import tokenize

MAX_OBJECTS = 1_000
"""The most objects in one graph."""

MAX_TOKENS = 200
"""The most tokens in one sentence, with its punctuation."""

_MAX_METRES = 1e8


def as_array(values: ArrayLike, shape: tuple[int, ...], expected: str) -> np.ndarray:
    """Return a read-only float copy of `values` of this `shape`, or say what was `expected`."""
    try:
        array = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise PvcapError(f"Give {expected}, one for each name.") from error
    if array.size == 0 and shape[0] == 0:
        array = array.reshape(shape)
    if array.shape != shape:
        raise PvcapError(f"Give {expected}, one for each name: {shape}, not {array.shape}.")
    array.flags.writeable = False
    return array


def checked_names(names: Sequence[str]) -> tuple[str, ...]:
    """Return `names` as a tuple, if they are not too many strings."""
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise PvcapError("Give the names as a list of strings, such as ['chair', 'table'].")
    if len(names) > MAX_OBJECTS:
        raise PvcapError(
            f"A scene may have {MAX_OBJECTS:,} objects, not {len(names):,}. Keep the likeliest."
        )
    return tuple(str(name) for name in names)


def checked_boxes(boxes: ArrayLike, count: int) -> np.ndarray:
    """Return `boxes` as (`count`, 6), if they are finite and no size is negative."""
    array = as_array(boxes, (count, 6), "boxes of 6 numbers")
    if not (np.abs(array) < _MAX_METRES).all() or (array[:, 3:] < 0).any():
        raise PvcapError(
            "Give finite boxes, one for each name: a centre and sizes of 0 or more, in metres."
        )
    return array


def checked_colours(colours: ArrayLike | None, count: int) -> np.ndarray:
    """Return `colours` as (`count`, 3), with NaN for those that are unknown."""
    if colours is None:
        return np.full((count, 3), np.nan)
    array = as_array(colours, (count, 3), "mean RGB colours")
    if ((array < 0) | (array > 255)).any():
        raise PvcapError("Give colours from 0 to 255, or NaN where one is unknown.")
    return array


def checked_scores(scores: ArrayLike | None, count: int) -> np.ndarray:
    """Return `scores` as (`count`,). By default all are 1."""
    if scores is None:
        return np.ones(count)
    array = as_array(scores, (count,), "scores")
    if not ((array >= 0) & (array <= 1)).all():
        raise PvcapError("Give scores from 0 to 1.")
    return array


def check_class_probabilities(distributions: Sequence[Mapping[str, float]], count: int) -> None:
    """Check that there are `count` `distributions`, each from class names to probabilities."""
    is_valid = len(distributions) == count and all(
        isinstance(distribution, Mapping)
        and all(isinstance(name, str) and 0 <= p <= 1 + 1e-4 for name, p in distribution.items())
        for distribution in distributions
    )
    if not is_valid:
        raise PvcapError(
            "Give class_probabilities as one mapping for each name, such as {'chair': 0.7}."
        )


def checked_tokens(sentence: str | Sequence[str]) -> tuple[str, ...]:
    """Return the tokens of a `sentence`, which may be tokens already, if it is not too long."""
    if isinstance(sentence, str):
        tokens = tokenize(sentence)
    else:
        tokens = tuple(token.lower() for token in sentence if token.strip())
    if len(tokens) > MAX_TOKENS:
        raise PvcapError(
            f"A sentence may have {MAX_TOKENS} tokens, not {len(tokens):,}. Shorten it."
        )
    return tokens


def checked_row(row: int, count: int) -> int:
    """Return `row`, if it is one of `count` objects."""
    if not isinstance(row, int | np.integer) or not 0 <= row < count:
        raise PvcapError(f"There is no object {row} among {count}.")
    return int(row)
