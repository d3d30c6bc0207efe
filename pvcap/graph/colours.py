"""The words that people use for an object's mean colour."""

import numpy as np

from pvcap.graph.layout import softmax
from pvcap.graph.scorer import load_weights
from pvcap.text.colour_names import COLOUR_NAMES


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


def colour_probabilities(rgb: np.ndarray) -> np.ndarray:
    """Return (K, 12) how likely each of `COLOUR_NAMES` is for (K, 3) `rgb`. NaN stays NaN."""
    weights = np.array([load_weights()["colours"][name] for name in COLOUR_NAMES])
    return softmax(colour_features(rgb) @ weights.T)
