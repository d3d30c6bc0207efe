"""What a build's `--features` options mean, and the recipe that a checkpoint holds."""

from os import PathLike, fspath

import orjson
import safetensors

from pvcap import weights
from pvcap.errors import PvcapError, reading
from pvcap.runtime.extras import import_optional
from pvcap.vision.model_files import EXTRA, ModelFiles
from pvcap.vision.recipe import DEFAULT_MODEL, FeatureRecipe, FeatureSettings, PinnedSettings


def pin_settings(features: str | PathLike[str] | FeatureSettings) -> PinnedSettings:
    """Fetch an image model, and note exactly which files it has.

    Args:
        features: Settings, or only their model: a Hugging Face id, a folder, or `default`.

    Raises:
        PvcapError: If the extra `images` is missing, or the model cannot be had.
    """
    if not isinstance(features, FeatureSettings):
        features = FeatureSettings(model=fspath(features))
    import_optional("transformers", EXTRA, "Computing multiview features")
    files = ModelFiles.find(DEFAULT_MODEL if features.model == "default" else features.model)
    pinned = {"model": files.name, "revision": files.revision, "checksum": files.checksum()}
    return PinnedSettings.model_validate(features.model_dump() | pinned)


def read_recipe(checkpoint: str | PathLike[str]) -> FeatureRecipe:
    """Read the recipe of a checkpoint's features, without loading its network.

    Args:
        checkpoint: A `.safetensors` file, a run's folder, or `hf://owner/name`.

    Raises:
        PvcapError: If it is no checkpoint, or its model takes no computed features.
    """
    path = weights.locate(checkpoint)
    name = weights.describe(checkpoint)
    with reading(name, "a pvcap checkpoint", safetensors.SafetensorError):
        with safetensors.safe_open(path, "numpy") as file:
            recipe = orjson.loads((file.metadata() or {})["pvcap"]).get("features")
        if recipe is None:
            raise PvcapError(f"{name}: takes no features that pvcap computes. Pass --features.")
        return FeatureRecipe.model_validate(recipe)
