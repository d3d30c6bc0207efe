"""The words that people use for an object's mean colour."""

from collections.abc import Sequence

import numpy as np

from pvcap.graph.layout import softmax
from pvcap.graph.scorer import WEIGHT_STEP, load_weights
from pvcap.text.nouns import head_noun, name_words


def colour_axes(rgb: np.ndarray) -> np.ndarray:
    """Return (K, 4) brightness, redness, yellowness and saturation of (K, 3) `rgb`, 0 to 255."""
    red, green, blue = rgb.T / 255
    brightness = (red + green + blue) / 3
    redness = (red - green) / (brightness + 0.15)
    yellowness = ((red + green) / 2 - blue) / (brightness + 0.15)
    return np.stack([brightness, redness, yellowness, np.hypot(redness, yellowness)], axis=1)


def colour_features(rgb: np.ndarray) -> np.ndarray:
    """Return the (K, 10) inputs of the colour classifier, for (K, 3) `rgb` from 0 to 255."""
    brightness, redness, yellowness, saturation = (colour_axes(rgb) * 4 - [2, 0, 0, 0]).T
    columns = [np.ones(len(rgb)), brightness, redness, yellowness, saturation, brightness**2]
    columns += [np.abs(redness), np.abs(yellowness), brightness * saturation, brightness * redness]
    return np.stack(columns, axis=1)


def colour_class(name: str) -> str:
    """Return the key under which the classifier keeps the usual colours of a class `name`."""
    return head_noun(name_words(name))


def colour_probabilities(rgb: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Estimate which colour word a person would use for each of K objects.

    The class counts a little, since a white toilet in a dim room has the mean of a gray chair.

    Args:
        rgb: (K, 3) mean colours from 0 to 255. NaN gives NaN.
        names: The objects' classes.

    Returns:
        (K, 12) the probability of each of `COLOUR_NAMES`.
    """
    model = load_weights()["colours"]
    logits = colour_features(rgb) @ np.array(model["weights"])
    for row, name in enumerate(names):
        logits[row] += model["classes"].get(colour_class(name), 0)
    return softmax(WEIGHT_STEP * logits)
