"""Data augmentation: the scene mixer, and geometric transforms that keep captions true."""

from pvcap.augment.arrays import paste_arrays
from pvcap.augment.config import MixConfig
from pvcap.augment.mixer import Mixer
from pvcap.augment.transforms import AugmentConfig, augment, transform_scene

__all__ = ["AugmentConfig", "MixConfig", "Mixer", "augment", "paste_arrays", "transform_scene"]
