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
from pvcap.model.config import ModelConfig
from pvcap.model.jcg import JCG
from pvcap.model.network import Network, Tokens
from pvcap.model.voxelcapnet import VoxelCapNet
from pvcap.runtime.files import write_atomically
from pvcap.text import Vocabulary

FORMAT_VERSION = 3


class Checkpoint(NamedTuple):
    model: Network
    corpus: str | None
    """The corpus whose captions it learned, if any."""
    training: dict[str, Any]
    """The settings that it was trained with."""


class _Header(Config):
    model: ModelConfig
    label_set: LabelSet
    vocabulary: tuple[str, ...]
    heard: tuple[str, ...] = ()
    corpus: str | None
    training: dict[str, Any]
    seen: tuple[str, ...]

    def network(self) -> Network:
        return make_network(self.model, self.label_set, Vocabulary(self.vocabulary), self.heard)


def make_network(
    config: ModelConfig, label_set: LabelSet, vocabulary: Vocabulary, heard: Tokens = ()
) -> Network:
    kind = JCG if config.backbone.kind == "pointnet" else VoxelCapNet
    return kind(config, label_set, vocabulary, heard)


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else the GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = torch.device("meta")
    gpus = torch.cuda.device_count()
    if device.type == "cpu" or (device.type == "cuda" and (device.index or 0) < gpus):
        return device
    choices = ", ".join(["cpu", *(f"cuda:{index}" for index in range(gpus))])
    raise PvcapError(f"There is no device '{name}' here. Choose from {choices}.")


def save_checkpoint(checkpoint: Checkpoint, path: str | PathLike[str], half: bool = False) -> None:
    """Write `path` atomically. With `half`, matrices are stored as float16, in half the space."""
    model, path = checkpoint.model, Path(path)
    header = _Header(
        model=model.config,
        label_set=model.label_set,
        vocabulary=model.vocabulary.words,
        heard=model.understood.words[len(model.vocabulary.words) :],
        corpus=checkpoint.corpus,
        training=checkpoint.training,
        seen=tuple(sorted(model.seen)),
    )
    content = {"format_version": FORMAT_VERSION, **header.model_dump(mode="json")}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    if half:
        tensors |= {name: tensor.half() for name, tensor in tensors.items() if tensor.ndim > 1}
    content["checksum"] = _checksum(content, tensors)
    data = safetensors.torch.save(tensors, {"pvcap": orjson.dumps(content).decode()})
    write_atomically(path, data)


def _checksum(content: dict[str, Any], tensors: dict[str, torch.Tensor]) -> str:
    digest = xxhash.xxh3_64(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _check_sizes(header: _Header, tensors: dict[str, torch.Tensor]) -> None:
    """For formats without a checksum, before the settings can claim any memory."""
    config = header.model
    layers = (
        sum(getattr(config.backbone, "blocks", ())) + config.caption.layers + config.joint.layers
    )
    if layers > len(tensors):
        raise ValueError("its settings do not fit its weights")
    with torch.device("meta"):
        wanted = header.network().state_dict()
    if {n: t.shape for n, t in wanted.items()} != {n: t.shape for n, t in tensors.items()}:
        raise ValueError("its settings do not fit its weights")


def load_checkpoint(path: str | PathLike[str], device: str | None = None) -> Checkpoint:
    """A checkpoint, a run's folder, or `indoor`. The model is in evaluation mode."""
    path = weights.locate(path)
    if not path.exists():
        raise PvcapError(f"{path}: no such checkpoint. `pvcap train` or `pvcap demo` makes one.")
    with (
        reading(path, "a pvcap checkpoint", safetensors.SafetensorError, RuntimeError),
        safetensors.safe_open(path, "pt") as file,
    ):
        content = orjson.loads((file.metadata() or {})["pvcap"])
        if (version := content["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise PvcapError(
                f"{path}: has checkpoint format {version}, and this release reads "
                f"formats up to {FORMAT_VERSION}. Upgrade pvcap."
            )
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if version >= 3 and content.pop("checksum") != _checksum(content, tensors):
            raise PvcapError(f"{path}: is damaged: its contents do not match its checksum")
        del content["format_version"]
        header = _Header.model_validate(content)
        if version < 3:
            _check_sizes(header, tensors)
        with torch.random.fork_rng([]):  # initial weights must not use up the caller's numbers
            model = header.network()
        model.load_state_dict(tensors)
    model.seen = frozenset(header.seen)
    return Checkpoint(model.to(choose_device(device)).eval(), header.corpus, header.training)
