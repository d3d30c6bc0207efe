"""A photo as a grid of feature vectors, one for each patch that a vision transformer sees."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from pvcap.errors import PvcapError
from pvcap.vision.model_files import ModelFiles
from pvcap.vision.pretrained import ImageModel
from pvcap.vision.recipe import PinnedSettings

_MAX_ASPECT_RATIO = 4  # a longer photo is squeezed to this, which bounds the number of patches


class PatchEncoder:
    """The last layer of a pretrained image model, on the GPU if there is one.

    Args:
        settings: The model and the size of its input.

    Attributes:
        width: D, the number of values for each patch.

    Raises:
        PvcapError: If the model cannot be had, or is not the one that `settings` pin.
    """

    def __init__(self, settings: PinnedSettings) -> None:
        location = settings.model if settings.revision else _find_folder(settings.model)
        if ModelFiles.find(location, settings.revision).checksum() != settings.checksum:
            raise PvcapError(
                f"{location}: is not the image model that the features were made with. "
                "Restore its files, or build the database and train again."
            )
        self._model = ImageModel(location, device=None, revision=settings.revision)
        self._image_side = settings.image_side
        self.width: int = self._model.image_tower.config.hidden_size

    @torch.inference_mode()
    def encode(self, image: np.ndarray) -> np.ndarray:
        """Return (rows, columns, D) float32 features that tile an (H, W, 3) uint8 `image`."""
        tower = self._model.image_tower
        patch_side = tower.config.patch_size
        aspect = np.minimum(np.array(image.shape[:2]) / min(image.shape[:2]), _MAX_ASPECT_RATIO)
        grid_shape = aspect * self._image_side / patch_side
        rows, columns = np.ceil(grid_shape - 0.5).astype(int).tolist()  # a half rounds down
        pixels = self._model.pixels([image], (rows * patch_side, columns * patch_side))
        # DINOv2 always fits its position embeddings to the image. The others must be told to.
        options = {} if tower is self._model.network else {"interpolate_pos_encoding": True}
        tokens = tower(pixel_values=pixels, **options).last_hidden_state[0]
        patches = tokens[-rows * columns :]  # after any class and register tokens
        return patches.reshape(rows, columns, self.width).cpu().numpy()


@lru_cache(maxsize=1)
def patch_encoder(settings: PinnedSettings) -> PatchEncoder:
    """Return the encoder with these `settings`, loaded once for any number of scans."""
    return PatchEncoder(settings)


def _find_folder(recorded: str) -> Path:
    """A model's folder, where it was or else, as on another machine, in the current folder."""
    name = Path(recorded.replace("\\", "/")).name
    for folder in (Path(recorded), Path(name)):
        if folder.is_dir():
            return folder
    raise PvcapError(
        f"{recorded}: the image model that the features need is not there. "
        f"Put a copy of it there, or in the current folder as {name}."
    )
