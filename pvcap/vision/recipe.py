"""All that decides a scan's multiview features. A store and a checkpoint each keep a copy."""

from base64 import b64decode, b64encode
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import xxhash
from pydantic import Field, StringConstraints, model_validator

from pvcap.config import Config

DEFAULT_MODEL = "facebook/dinov2-small"
"""The image model that `--features default` means. Its licence is Apache 2.0."""


class FeatureSettings(Config):
    """How to compute multiview features from a scan's photos."""

    model: str = DEFAULT_MODEL
    """The image model: a Hugging Face id or a folder, of a DINOv2, SigLIP or CLIP model."""
    channels: int = Field(default=128, ge=1, le=1024)
    """The width of each point's feature. The network's `multiview_channels` must be the same."""
    max_frames: int = Field(default=48, ge=1, le=2000)
    """The most frames of a scan that the model sees. They are chosen to cover the scan."""
    image_side: int = Field(default=224, ge=28, le=1024)
    """The shorter side, in pixels, to which photos are resized."""


class PinnedSettings(FeatureSettings):
    """Settings whose model is one exact set of files."""

    revision: Annotated[str, StringConstraints(pattern="^[0-9a-f]{40}$")] | None
    """The model's commit on the hub. None if the model is a folder."""
    checksum: str
    """Of the model's files."""


class FeatureRecipe(Config):
    """The settings, and the linear map from the image model's D values to a point's C channels."""

    settings: PinnedSettings
    """The image model, and what it is shown."""
    projection: str = Field(repr=False)
    """`matrix`, as little-endian float32 in base 64."""

    @classmethod
    def of(cls, settings: PinnedSettings, matrix: np.ndarray) -> Self:
        """Make the recipe with these `settings` and this (D + 1, C) `matrix`."""
        return cls(settings=settings, projection=b64encode(matrix.astype("<f4").tobytes()).decode())

    @property
    def matrix(self) -> np.ndarray:
        """(D + 1, C) float32. A patch's values `x` become `x @ matrix[:-1] + matrix[-1]`."""
        return np.frombuffer(b64decode(self.projection), "<f4").reshape(-1, self.settings.channels)

    @property
    def fingerprint(self) -> str:
        """A checksum that is the same wherever the image model's files are kept."""
        content = self.model_dump_json(exclude={"settings": {"model", "revision"}})
        return xxhash.xxh3_64_hexdigest(content.encode())

    def describe(self) -> str:
        """Name the features for a message, as in `128 channels of facebook/dinov2-small (…)`."""
        settings = self.settings
        model = settings.model if settings.revision else Path(settings.model).name
        return f"{settings.channels} channels of {model} (recipe {self.fingerprint[:8]})"

    @model_validator(mode="after")
    def _is_a_matrix(self) -> Self:
        if len(self.matrix) < 2 or not np.isfinite(self.matrix).all():
            raise ValueError("the projection is empty or not finite")
        return self
