"""Loading a pretrained vision transformer, without running anything that its files name."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import orjson
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from pvcap.errors import PvcapError, first_few, reading
from pvcap.runtime.extras import import_optional
from pvcap.vision.model_files import CONFIG_FILE, EXTRA, PREPROCESSOR_FILE, WEIGHTS_FILE, ModelFiles

ARCHITECTURES = {
    "clip": "CLIPModel",
    "dinov2": "Dinov2Model",
    "dinov2_with_registers": "Dinov2WithRegistersModel",
    "siglip": "SiglipModel",
}
"""From each `model_type` that is accepted to its class in transformers."""

# Settings that make transformers fetch kernels, import other libraries or open other files.
_LOADER_SETTINGS = ("auto_map", "implementation", "kernel", "quantization", "transformers_weights")


class ImageModel:
    """A frozen image or image-text model. Weights come only from safetensors.

    Args:
        model: A Hugging Face id, such as `facebook/dinov2-small`, or a folder.
        device: Where it runs. With None, the GPU if there is one.
        revision: A branch, tag or commit on the hub. By default the main branch.
        architectures: The types of model to accept, as in `ARCHITECTURES`.

    Attributes:
        files: Its files, from which `files.path("tokenizer.json")` fetches a further one.
        network: The transformers model, in float32 and in evaluation mode.
        image_tower: `network` itself, or its image half if it has a text half too.
        device: Where it runs.

    Raises:
        PvcapError: If the extra `images` is missing, or the model cannot be fetched or read.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        device: str | torch.device | None = "cpu",
        revision: str | None = None,
        architectures: Mapping[str, str] = ARCHITECTURES,
    ) -> None:
        import_optional("transformers", EXTRA, f"The image model {model}")  # before any download
        self.files = ModelFiles.find(model, revision)
        if device is None:
            device = "cuda" if torch.cuda.is_available() else "cpu"
        self.device = torch.device(device)
        self.network = _load_network(self.files, architectures).to(self.device)
        self.image_tower = getattr(self.network, "vision_model", self.network)
        path = self.files.path(PREPROCESSOR_FILE)
        with reading(path, "the settings of an image processor"):
            settings = orjson.loads(path.read_bytes())
            self._mean = torch.tensor(settings["image_mean"], device=self.device)
            self._std = torch.tensor(settings["image_std"], device=self.device)

    def pixels(self, images: Sequence[np.ndarray], size: tuple[int, int] | None = None) -> Tensor:
        """Resize and normalise images for the network. Nothing is cropped.

        Args:
            images: B arrays (H, W, 3) of uint8 RGB, of any sizes.
            size: The height and width to stretch them to. By default the model's own square.

        Returns:
            (B, 3, height, width) float32, on the model's device.
        """
        height, width = size or [self.image_tower.config.image_size] * 2
        resized = [
            Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC)
            for image in images
        ]
        rgb = torch.from_numpy(np.stack([np.asarray(image) for image in resized])).to(self.device)
        return ((rgb / 255 - self._mean) / self._std).permute(0, 3, 1, 2)


def _load_network(files: ModelFiles, architectures: Mapping[str, str]) -> Any:
    """Build the model from its settings and tensors, so that transformers opens no file."""
    import transformers

    path = files.path(CONFIG_FILE)
    with reading(path, "the settings of an image model"):
        settings = _architecture_settings(orjson.loads(path.read_bytes()))
        model_type = settings["model_type"]
        if model_type not in architectures:
            raise PvcapError(
                f"{files.name}: is a model of type {model_type}. "
                f"Name one of these types: {', '.join(architectures)}."
            )
    network_class = getattr(transformers, architectures[model_type])
    path = files.path(WEIGHTS_FILE)
    with reading(path, "a safetensors file", SafetensorError):
        weights = load_file(path)

    library_logging = transformers.utils.logging
    had_progress_bar = library_logging.is_progress_bar_enabled()
    verbosity = library_logging.get_verbosity()
    library_logging.disable_progress_bar()
    library_logging.set_verbosity_error()
    try:
        network, report = network_class.from_pretrained(
            None,
            config=network_class.config_class(**settings),
            state_dict=weights,
            dtype=torch.float32,
            attn_implementation="sdpa",
            output_loading_info=True,
        )
    except Exception as error:  # bad settings fail anywhere in a model's constructor
        raise PvcapError(
            f"{files.name}: its {CONFIG_FILE} and {WEIGHTS_FILE} do not make a {model_type} model "
            f"({type(error).__name__}). Download it again."
        ) from error
    finally:
        library_logging.set_verbosity(verbosity)
        if had_progress_bar:
            library_logging.enable_progress_bar()
    if missing := sorted(report["missing_keys"]):
        raise PvcapError(f"{path}: lacks {first_few(missing, limit=2)}. Download it again.")
    return network.eval().requires_grad_(False)


def _architecture_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings`, at every depth, without those that are private or that steer the loader."""
    return {
        key: _architecture_settings(value) if isinstance(value, dict) else value
        for key, value in dict(settings).items()
        if not key.startswith("_") and not any(word in key for word in _LOADER_SETTINGS)
    }
