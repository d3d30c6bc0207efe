"""The two pretrained models. One proposes regions of a photo, and one judges a crop against text.

Both answer in logits, which are linear in a text's embedding. So an image is encoded only once.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import elu, normalize

from pvcap.errors import PvcapError
from pvcap.runtime.cpu import HAS_BF16_DOT
from pvcap.runtime.memory import keep_freed_memory
from pvcap.vision.pretrained import ImageModel

REGION_MODEL = "google/owlvit-base-patch32"
"""An open-vocabulary detector of 613 MB, under the Apache 2.0 licence."""
IMAGE_TEXT_MODEL = "google/siglip2-base-patch16-224"
"""An image-text model of 1.5 GB, under the Apache 2.0 licence."""

_IMAGES_PER_BATCH = 12
_TEXTS_PER_BATCH = 64


class Regions(NamedTuple):
    """R regions of one photo."""

    rectangles: np.ndarray
    """(R, 4) left, top, right and bottom, as fractions of the photo's width and height."""
    weights: np.ndarray
    """(R, D + 1). Their product with a text's embedding is the logit that a region shows it."""


class RegionModel:
    """OWL-ViT, which gives each patch of a photo a rectangle and an embedding.

    Args:
        model: A Hugging Face id, or a folder.
        device: Where it runs. With None, the GPU if there is one.
    """

    def __init__(self, model: str | PathLike[str], device: str | None) -> None:
        self._model = ImageModel(
            model, device, architectures={"owlvit": "OwlViTForObjectDetection"}
        )
        from transformers import CLIPTokenizer  # which `ImageModel` has found to be there

        vocabulary = str(self._model.files.path("vocab.json"))
        merges = str(self._model.files.path("merges.txt"))
        with _reading_tokenizer(model):
            # OWL-ViT pads with the id 0.
            self._tokenizer: Any = CLIPTokenizer(vocabulary, merges, pad_token="!")
        self._is_bf16 = _prepare_for_cpu(self._model.network.owlvit)

    @torch.inference_mode()
    def encode_photo(self, image: np.ndarray) -> Regions:
        """Propose regions of an (H, W, 3) uint8 `image`."""
        network = self._model.network
        side = network.config.vision_config.image_size
        with torch.autocast("cpu", enabled=self._is_bf16):
            feature_map, _ = network.image_embedder(self._model.pixels([image], (side, side)))
        feature_map = feature_map.float()
        features = feature_map.flatten(1, 2)
        centres, sizes = network.box_predictor(features, feature_map)[0].split(2, dim=1)
        rectangles = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1).clamp(0, 1)
        head = network.class_head
        embeddings = normalize(head.dense0(features), dim=2)
        shifts = head.logit_shift(features)
        scales = elu(head.logit_scale(features)) + 1
        weights = torch.cat([embeddings, shifts], dim=2) * scales
        return Regions(rectangles.cpu().numpy(), weights[0].cpu().numpy())

    @torch.inference_mode()
    def encode_texts(self, phrases: Sequence[str]) -> np.ndarray:
        """Return (T, D + 1) embeddings of noun `phrases`, such as 'white mug'."""
        network = self._model.network.owlvit
        max_length = network.config.text_config.max_position_embeddings
        embeddings = []
        for batch in _batches([_prompt(phrase) for phrase in phrases], _TEXTS_PER_BATCH):
            tokens = self._tokenizer(
                batch, padding=True, truncation=True, max_length=max_length, return_tensors="pt"
            ).to(self._model.device)
            with torch.autocast("cpu", enabled=self._is_bf16):
                pooled = network.text_model(tokens.input_ids, tokens.attention_mask).pooler_output
                embeddings.append(network.text_projection(pooled))
        return _normalise_and_append(torch.cat(embeddings), 1.0)


class ImageTextModel:
    """SigLIP, whose logit says whether a text is an image's caption.

    Args:
        model: A Hugging Face id, or a folder.
        device: Where it runs. With None, the GPU if there is one.
    """

    def __init__(self, model: str | PathLike[str], device: str | None) -> None:
        self._model = ImageModel(model, device, architectures={"siglip": "SiglipModel"})
        from transformers import PreTrainedTokenizerFast

        path = str(self._model.files.path("tokenizer.json"))
        with _reading_tokenizer(model):
            self._tokenizer: Any = PreTrainedTokenizerFast(tokenizer_file=path, pad_token="<pad>")
        self._is_bf16 = _prepare_for_cpu(self._model.network)

    @torch.inference_mode()
    def encode_crops(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Return (C, D + 1) weights for (H, W, 3) uint8 `crops`, like those of `Regions`."""
        network = self._model.network
        embeddings = []
        for batch in _batches(crops, _IMAGES_PER_BATCH):
            with torch.autocast("cpu", enabled=self._is_bf16):
                embeddings.append(network.vision_model(self._model.pixels(batch)).pooler_output)
        scale = network.logit_scale.exp().item()
        shift = network.logit_bias.item() / scale
        return scale * _normalise_and_append(torch.cat(embeddings), shift)

    @torch.inference_mode()
    def encode_texts(self, phrases: Sequence[str]) -> np.ndarray:
        """Return (T, D + 1) embeddings of noun `phrases`, such as 'white mug'."""
        network = self._model.network
        length = network.config.text_config.max_position_embeddings  # it pools the last position
        embeddings = []
        for batch in _batches([f"{_prompt(phrase)}." for phrase in phrases], _TEXTS_PER_BATCH):
            tokens = self._tokenizer(
                batch, padding="max_length", truncation=True, max_length=length, return_tensors="pt"
            ).to(self._model.device)
            with torch.autocast("cpu", enabled=self._is_bf16):
                embeddings.append(network.text_model(tokens.input_ids).pooler_output)
        return _normalise_and_append(torch.cat(embeddings), 1.0)


@contextmanager
def _reading_tokenizer(model: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the tokenizers library raises no narrower class
        raise PvcapError(
            f"{model}: its tokenizer cannot be read ({type(error).__name__}). Download it again."
        ) from error


def _prepare_for_cpu(network: nn.Module) -> bool:
    """Ready a network for a CPU. Return whether its linear layers are now in bf16."""
    keep_freed_memory()
    is_on_cpu = next(network.parameters()).device.type == "cpu"
    if not (is_on_cpu and HAS_BF16_DOT):
        return False
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            layer.to(torch.bfloat16)
    return True


def _prompt(phrase: str) -> str:
    article = "an" if phrase.startswith(tuple("aeiou")) else "a"
    return f"a photo of {article} {phrase}"


def _batches(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def _normalise_and_append(embeddings: Tensor, last_column: float) -> np.ndarray:
    """(T, D + 1): unit embeddings, and a column that lets a dot product add a logit's shift."""
    rows = normalize(embeddings.float(), dim=1).cpu().numpy()
    return np.pad(rows, ((0, 0), (0, 1)), constant_values=last_column)
