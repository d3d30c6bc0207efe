"""The mixer, and transforms that keep captions true."""

from pvcap.augment.mixer import MixConfig, Mixer
from pvcap.augment.transforms import AugmentConfig, augment, transform_scene

__all__ = ["AugmentConfig", "MixConfig", "Mixer", "augment", "transform_scene"]
