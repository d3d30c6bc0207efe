"""One safetensors file that holds a model and all that is needed to rebuild it."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import safetensors
import safetensors.torch
import torch
import xxhash

from pvcap import weights
from pvcap.config import Config
from pvcap.errors import PvcapError, reading
from pvcap.labels import LabelSet
from pvcap.model.backbones import PointBackbone
from pvcap.model.config import ModelConfig
from pvcap.model.devices import choose_device
from pvcap.model.jcg import JCG
from pvcap.model.network import Network
from pvcap.model.records import Tokens
from pvcap.model.voxelcapnet import VoxelCapNet
from pvcap.runtime.files import write_atomically
from pvcap.text import Vocabulary
from pvcap.vision.recipe import FeatureRecipe

FORMAT_VERSION = 3
"""The format that this release writes. It reads all up to this one."""

_FIRST_VERSION_WITH_CHECKSUM = 3


class Checkpoint(NamedTuple):
    """A model, with what is known of its training."""

    model: Network
    """The network."""
    corpus: str | None
    """The corpus whose captions it learned, if any."""
    training: dict[str, Any]
    """The settings that it was trained with."""


class LoadedCheckpoint(Checkpoint):
    """A checkpoint that knows where it came from. It unpacks as any other does."""

    source: str | None = None
    """Such as `indoor`, `hf://owner/name` or `small/model.safetensors`. It is no absolute path."""


class _CheckpointHeader(Config):
    """The file's metadata, under the keys that docs/reference/formats.md lists."""

    model: ModelConfig
    label_set: LabelSet
    vocabulary: tuple[str, ...]
    heard: tuple[str, ...] = ()
    """The network's `extra_words`."""
    corpus: str | None
    training: dict[str, Any]
    seen: tuple[str, ...]
    """The network's `training_scans`."""
    features: FeatureRecipe | None = None
    """The network's `feature_recipe`."""

    def make_network(self) -> Network:
        return make_network(self.model, self.label_set, Vocabulary(self.vocabulary), self.heard)


def make_network(
    config: ModelConfig, label_set: LabelSet, vocabulary: Vocabulary, extra_words: Tokens = ()
) -> Network:
    """A network with random weights: 3DJCG for a point backbone, and otherwise VoxelCapNet.

    Args:
        config: The parts and their sizes.
        label_set: The classes that it detects.
        vocabulary: The words of its captions. With none, it only detects.
        extra_words: Further words that only the grounding head knows.
    """
    network_class = (
        JCG if issubclass(config.backbone.implementation, PointBackbone) else VoxelCapNet
    )
    return network_class(config, label_set, vocabulary, extra_words)


def save_checkpoint(checkpoint: Checkpoint, path: str | PathLike[str], half: bool = False) -> None:
    """Write a checkpoint, atomically.

    Args:
        checkpoint: The model, with its corpus and its training settings.
        path: A `.safetensors` file.
        half: Whether to store matrices as float16, in half the space.
    """
    model = checkpoint.model
    header = _CheckpointHeader(
        model=model.config,
        label_set=model.label_set,
        vocabulary=model.vocabulary.words,
        heard=model.grounding_vocabulary.words[len(model.vocabulary.words) :],
        corpus=checkpoint.corpus,
        training=checkpoint.training,
        seen=tuple(sorted(model.training_scans)),
        features=model.feature_recipe,
    )
    metadata = {"format_version": FORMAT_VERSION, **header.model_dump(mode="json")}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    if half:
        tensors |= {name: tensor.half() for name, tensor in tensors.items() if tensor.ndim > 1}
    metadata["checksum"] = _checksum(metadata, tensors)
    data = safetensors.torch.save(tensors, {"pvcap": orjson.dumps(metadata).decode()})
    write_atomically(Path(path), data)


def load_checkpoint(path: str | PathLike[str], device: str | None = None) -> LoadedCheckpoint:
    """Read a checkpoint. The model is in evaluation mode.

    It never imports a module. If the model has a part from another package, import that first.

    Args:
        path: A `.safetensors` file, a run's folder, `indoor` for the included model, or
            `hf://owner/name` for one on the Hugging Face Hub, with any `@revision` and `/path`.
        device: Such as `cpu` or `cuda:0`. By default the GPU, if there is one.

    Raises:
        PvcapError: If the file is missing, damaged, too new, or needs a module not yet imported.
    """
    file = weights.locate(path)
    name = weights.describe(path)
    if not file.exists():
        raise PvcapError(f"{name}: no such checkpoint. `pvcap train` or `pvcap demo` makes one.")
    with reading(name, "a pvcap checkpoint", safetensors.SafetensorError, RuntimeError):
        version, metadata, tensors = _read_verified(file, name)
        try:
            model_config = ModelConfig.from_stored(metadata["model"])
        except PvcapError as error:
            raise PvcapError(f"{name}: {error}") from error
        header = _CheckpointHeader.model_validate(metadata | {"model": model_config})
        if version < _FIRST_VERSION_WITH_CHECKSUM:
            _check_sizes(header, tensors)
        with torch.random.fork_rng([]):  # initial weights must not use up the caller's numbers
            model = header.make_network()
        model.load_state_dict(tensors)
    model.training_scans = frozenset(header.seen)
    model.feature_recipe = header.features
    model = model.to(choose_device(device)).eval()
    checkpoint = LoadedCheckpoint(model, header.corpus, header.training)
    checkpoint.source = weights.public_name(path)
    return checkpoint


def _read_verified(path: Path, name: str) -> tuple[int, dict[str, Any], dict[str, torch.Tensor]]:
    """The file's format version, its header's keys, and its tensors. Errors call it `name`."""
    with safetensors.safe_open(path, "pt") as file:
        if "pvcap" not in (file.metadata() or {}):
            raise ValueError("it holds the weights of another library's model")
        metadata = orjson.loads(file.metadata()["pvcap"])
        version = metadata["format_version"]
        if version not in range(1, FORMAT_VERSION + 1):
            raise PvcapError(
                f"{name}: has checkpoint format {version}, and this release reads "
                f"formats up to {FORMAT_VERSION}. Upgrade pvcap."
            )
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    if version >= _FIRST_VERSION_WITH_CHECKSUM:
        stored_checksum = metadata.pop("checksum")
        if stored_checksum != _checksum(metadata, tensors):
            raise PvcapError(f"{name}: is damaged: its contents do not match its checksum")
    del metadata["format_version"]
    return version, metadata, tensors


def _checksum(metadata: dict[str, Any], tensors: dict[str, torch.Tensor]) -> str:
    digest = xxhash.xxh3_64(orjson.dumps(metadata, option=orjson.OPT_SORT_KEYS))
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _check_sizes(header: _CheckpointHeader, tensors: dict[str, torch.Tensor]) -> None:
    """Refuse settings that do not fit the weights, before damaged ones can claim any memory.

    Only the formats without a checksum need it.
    """
    config = header.model
    # Every layer has a tensor, and even without weights, absurdly many take long to build.
    num_layers = sum(getattr(config.backbone, "blocks", ())) + config.joint.layers
    num_layers += getattr(config.caption, "layers", 0)
    if num_layers > len(tensors):
        raise ValueError("its settings do not fit its weights")
    with torch.device("meta"):
        expected = header.make_network().state_dict()
    expected_shapes = {name: tensor.shape for name, tensor in expected.items()}
    if expected_shapes != {name: tensor.shape for name, tensor in tensors.items()}:
        raise ValueError("its settings do not fit its weights")
