"""Finer names and materials in captions, where the photos leave little doubt."""

from collections.abc import Sequence

import numpy as np

from pvcap.graph.describing import with_article
from pvcap.label_names import INDOOR
from pvcap.photos.finer_names import MATERIALS, NON_OBJECTS, PROPS, kinds_of, materials_of
from pvcap.photos.scan_photos import Photos
from pvcap.results import log_softmax
from pvcap.text import detokenize, tokenize
from pvcap.text.nouns import is_generic, name_words
from pvcap.text.parser import parse

_MIN_VIEWS = 2
_MIN_PROBABILITY = 0.8  # among the phrases that compete
_MIN_LEAD_OVER_CLASS = 0.7  # in logits. The class is true of its kinds too, so it is no rival.
_MIN_LOGIT = -4.0  # so that the best of a poor lot is not taken

_SPECIFIC_CLASSES = tuple(name for name in INDOOR if not is_generic(name))


def refine_caption(photos: Photos, points: np.ndarray, name: str, caption: str) -> str:
    """Give a caption's subject a finer name and a material, each only if the photos are clear.

    Args:
        photos: The scan's photos.
        points: The rows of the object's points in the scene.
        name: Its class.
        caption: A true sentence about it.
    """
    if is_generic(name):
        finer_name = _clear_winner(photos, points, [*PROPS, *_SPECIFIC_CLASSES, *NON_OBJECTS])
        return _renamed(caption, name, finer_name) if finer_name in PROPS else caption

    finer_name = _clear_kind(photos, points, name) or name
    if material := _clear_material(photos, points, name):
        finer_name = f"{material} {finer_name}"
    return caption if finer_name == name else _renamed(caption, name, finer_name)


def _clear_kind(photos: Photos, points: np.ndarray, name: str) -> str | None:
    """The kind of its class `name` that an object clearly is, if a caption may say so."""
    is_allowed = kinds_of(name)
    if not is_allowed:
        return None
    kind = _clear_winner(photos, points, list(is_allowed), name)
    return kind if kind and is_allowed[kind] else None


def _clear_material(photos: Photos, points: np.ndarray, name: str) -> str | None:
    """The material that an object of the class `name` clearly has, if a caption may say so."""
    allowed = materials_of(name)
    if not allowed:
        return None
    phrase = _clear_winner(photos, points, [f"{material} {name}" for material in MATERIALS])
    material = phrase.split()[0] if phrase else None
    return material if material in allowed else None


def _clear_winner(
    photos: Photos, points: np.ndarray, phrases: Sequence[str], class_name: str = ""
) -> str | None:
    """The phrase that suits an object best in each of its views, and by far on the whole."""
    logits = photos.judge(points, phrases)
    if len(logits) < _MIN_VIEWS:
        return None
    mean_logits = logits.mean(axis=0)
    best = mean_logits.argmax()
    is_class = np.array([phrase == class_name for phrase in phrases])
    probabilities = np.exp(log_softmax(np.where(is_class, -np.inf, mean_logits)))
    is_clear = (
        (logits.argmax(axis=1) == best).all()
        and probabilities[best] >= _MIN_PROBABILITY
        and (mean_logits[best] - mean_logits[is_class] >= _MIN_LEAD_OVER_CLASS).all()
        and mean_logits[best] >= _MIN_LOGIT
    )
    return phrases[best] if is_clear else None


def _renamed(caption: str, name: str, finer_name: str) -> str:
    """Replace the first mention of a caption's subject, which is of the class `name`."""
    tokens = tokenize(caption)
    subject = parse(tokens, frozenset([name_words(name)])).subject
    if not subject.noun_spans or subject.is_plural or subject.modifiers:
        return caption
    start, end = subject.noun_spans[0]
    if tokens[start - 1 : start] in (("a",), ("an",)):
        start -= 1
        finer_name = with_article(finer_name, finer_name)
    return detokenize([*tokens[:start], finer_name, *tokens[end:]])
