"""Pointcept's SpUNet-v1m1 checkpoints, as weights for SparseUNet."""

import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pvcap.errors import PvcapError, first_few, reading
from pvcap.label_names import S3DIS
from pvcap.model.backbones.interface import InputSpec
from pvcap.model.backbones.sparse_unet import SparseUNet, SparseUNetConfig

_POINTCEPT_CHANNELS = ["colour"] * 3 + ["normal"] * 3  # in the order that its stem takes them
_STAGES = [*(f"encoder.{k}" for k in range(4)), *(f"decoder.{k}" for k in range(3))]
# From a pattern of Pointcept's layer names to ours. Its decoder counts from the finest level.
_RENAMES = {
    r"conv_input\.0": "stem",
    r"conv_input\.1": "stem_norm",
    r"down\.(\d)\.0": r"encoder.\1.resample",
    r"down\.(\d)\.1": r"encoder.\1.norm",
    r"up\.([123])\.0": r"decoder.up\1.resample",
    r"up\.([123])\.1": r"decoder.up\1.norm",
    r"enc\.(\d)\.block(\d+)": r"encoder.\1.blocks.\2",
    r"dec\.([123])\.block(\d+)": r"decoder.up\1.blocks.\2",
}


def read_spunet(
    path: Path, channels: Sequence[str], base: SparseUNetConfig
) -> tuple[SparseUNetConfig, dict[str, Tensor]]:
    """Read a checkpoint of Pointcept's. Its last step up and its classifier are dropped.

    Args:
        path: The `.pth` file.
        channels: The input that each of our network's channels belongs to. Inputs that the
            file lacks get weights of 0.
        base: The settings that the file says nothing of.

    Returns:
        The settings with the file's widths and depths, and the state dict for them.

    Raises:
        PvcapError: If it is no such checkpoint, or takes other inputs than colour and normal.
    """
    weights = _renamed_weights(path)
    with reading(path, "a Pointcept SpUNet-v1m1 checkpoint", RuntimeError):
        weights["stem.weight"] = _stem_for_channels(weights["stem.weight"], channels)
        config = base.updated(_sizes_of(weights), path)
        with torch.device("meta"):
            expected = SparseUNet(config, InputSpec(channels, voxel_size=1)).state_dict()
        misfits = [name for name in expected if weights[name].shape != expected[name].shape]
        if misfits:
            raise ValueError(f"{first_few(misfits, 2)} would have another shape")
    return config, {name: weights[name] for name in expected}


def _renamed_weights(path: Path) -> dict[str, Tensor]:
    """The tensors that SparseUNet has too, under our names and in our layout."""
    weights = {}
    for key, tensor in _read_tensors(path).items():
        key = re.sub(r"^(module\.)?(backbone\.)?", "", key)
        if key in ("final.weight", "seg_head.weight") and len(tensor) == len(S3DIS):
            raise PvcapError(
                f"{path}: has S3DIS's {len(S3DIS)} classes, and Pointcept gives such a model "
                "coordinates and colour. pvcap needs one that takes colour, or colour and normal, "
                "as its ScanNet models do."
            )
        for pattern, replacement in _RENAMES.items():
            if re.match(pattern + r"\.", key):
                name = re.sub(pattern, replacement, key, count=1)
                name = name.replace(".bn", ".norm").replace("proj", "shortcut")
                # Its levels up 3, 2 and 1 are our decoder's stages 0, 1 and 2.
                name = re.sub(r"up(\d)", lambda level: str(3 - int(level[1])), name)
                weights[name] = _our_layout(tensor)
    return weights


def _sizes_of(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    """The settings of `SparseUNetConfig` that the shapes of `weights` give."""
    num_offsets, _, stem_width = weights["stem.weight"].shape
    first_convs = [name for name in weights if name.endswith("conv1.weight")]
    return {
        "stem": stem_width,
        "stem_kernel": round(num_offsets ** (1 / 3)),
        "widths": [weights[f"{stage}.resample.weight"].shape[2] for stage in _STAGES],
        "blocks": [sum(name.startswith(stage) for name in first_convs) for stage in _STAGES],
    }


def _stem_for_channels(weight: Tensor, channels: Sequence[str]) -> Tensor:
    """The first convolution's weight, with its input channels in our order."""
    num_offsets, num_inputs, width = weight.shape
    if num_inputs not in (3, 6):
        raise ValueError(f"it takes {num_inputs} inputs, not colour, or colour and normal")
    file_channels = _POINTCEPT_CHANNELS[:num_inputs]
    reordered = weight.new_zeros(num_offsets, len(channels), width)
    for name in set(file_channels) & set(channels):
        source = file_channels.index(name)
        target = list(channels).index(name)
        reordered[:, target : target + 3] = weight[:, source : source + 3]
    return reordered


def _our_layout(tensor: Tensor) -> Tensor:
    """A kernel as (offsets, in, out), or a 1×1×1 one as a linear layer's (out, in).

    spconv keeps (out, x, y, z, in), but reads the memory of a 1×1×1 kernel as (in, out).
    """
    if tensor.ndim != 5:
        return tensor
    out_width, kernel_size, *_, in_width = tensor.shape
    if kernel_size == 1:
        return tensor.reshape(in_width, out_width).T.contiguous()
    return tensor.reshape(out_width, -1, in_width).permute(1, 2, 0).contiguous()


class _Placeholder:
    """Stands in for whatever a checkpoint holds besides tensors, such as a scheduler."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


def _read_tensors(path: Path) -> Mapping[str, Tensor]:
    """The file's state dict. None of its code runs, and none that it names."""
    if torch.__version__ < (2, 6):  # type: ignore[operator]
        raise PvcapError(f"{path}: reading it safely needs torch 2.6 or newer")
    faults = pickle.UnpicklingError, RuntimeError, EOFError
    with reading(path, "a PyTorch checkpoint of tensors", *faults):
        class_names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Placeholder, name) for name in class_names]):
            content = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(content, dict):
            raise ValueError("it holds no state_dict")
        state = content.get("state_dict", content)
        return {key: value for key, value in state.items() if isinstance(value, Tensor)}
