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
from pvcap.model.backbones.sparse_unet import SparseUNet
from pvcap.model.config import UNetConfig

_ITS_INPUTS = ["colour"] * 3 + ["normal"] * 3
_NAMES = {
    r"conv_input\.0": "stem",
    r"conv_input\.1": "stem_norm",
    r"down\.(\d)\.0": r"encoder.\1.resample",
    r"down\.(\d)\.1": r"encoder.\1.norm",
    r"up\.([123])\.0": r"decoder.up\1.resample",
    r"up\.([123])\.1": r"decoder.up\1.norm",
    r"enc\.(\d)\.block(\d+)": r"encoder.\1.blocks.\2",
    r"dec\.([123])\.block(\d+)": r"decoder.up\1.blocks.\2",
}


class _Inert:
    """Stands in for whatever a checkpoint holds besides tensors, such as a scheduler."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


def read_spunet(
    path: Path, channels: Sequence[str], base: UNetConfig
) -> tuple[UNetConfig, dict[str, Tensor]]:
    """The file's widths and depths, and its weights for a network with these input `channels`.

    Its last step up and its classifier are dropped. Inputs that it lacks get weights of 0.
    """
    weights = {}
    for key, tensor in _tensors(path).items():
        key = re.sub(r"^(module\.)?(backbone\.)?", "", key)
        if key in ("final.weight", "seg_head.weight") and len(tensor) == len(S3DIS):
            raise PvcapError(
                f"{path}: has S3DIS's {len(S3DIS)} classes, and Pointcept gives such a model "
                "coordinates and colour. pvcap needs one that takes colour, or colour and normal, "
                "as its ScanNet models do."
            )
        for theirs, ours in _NAMES.items():
            if re.match(theirs + r"\.", key):
                name = (
                    re.sub(theirs, ours, key, count=1)
                    .replace(".bn", ".norm")
                    .replace("proj", "shortcut")
                )
                weights[re.sub(r"up(\d)", lambda m: str(3 - int(m[1])), name)] = _our_layout(tensor)
    with reading(path, "a Pointcept SpUNet-v1m1 checkpoint", RuntimeError):
        stages = [*(f"encoder.{k}" for k in range(4)), *(f"decoder.{k}" for k in range(3))]
        offsets, inputs, stem = weights["stem.weight"].shape
        if inputs not in (3, 6):
            raise ValueError(f"it takes {inputs} inputs, not colour, or colour and normal")
        sizes = {
            "stem": stem,
            "stem_kernel": round(offsets ** (1 / 3)),
            "widths": [weights[f"{stage}.resample.weight"].shape[2] for stage in stages],
            "blocks": [
                sum(k.startswith(s) and k.endswith("conv1.weight") for k in weights) for s in stages
            ],
        }
        config = base.updated(sizes, path)
        own, stem_weight = (
            _ITS_INPUTS[:inputs],
            weights["stem.weight"].new_zeros(offsets, len(channels), stem),
        )
        for name in set(own) & set(channels):
            theirs_at, ours_at = own.index(name), list(channels).index(name)
            stem_weight[:, ours_at : ours_at + 3] = weights["stem.weight"][
                :, theirs_at : theirs_at + 3
            ]
        weights["stem.weight"] = stem_weight
        with torch.device("meta"):
            wanted = SparseUNet(len(channels), config).state_dict()
        if misfits := [name for name in wanted if weights[name].shape != wanted[name].shape]:
            raise ValueError(f"{first_few(misfits, 2)} would have another shape")
    return config, {name: weights[name] for name in wanted}


def _our_layout(tensor: Tensor) -> Tensor:
    """spconv keeps (out, x, y, z, in), but reads the memory of a 1×1×1 kernel as (in, out)."""
    if tensor.ndim != 5:
        return tensor
    outputs, size, *_, inputs = tensor.shape
    if size == 1:
        return tensor.reshape(inputs, outputs).T.contiguous()
    return tensor.reshape(outputs, -1, inputs).permute(1, 2, 0).contiguous()


def _tensors(path: Path) -> Mapping[str, Tensor]:
    """No code of the file's runs, and none that it names."""
    if torch.__version__ < (2, 6):  # type: ignore[operator]
        raise PvcapError(f"{path}: reading it safely needs torch 2.6 or newer")
    with reading(
        path, "a PyTorch checkpoint of tensors", pickle.UnpicklingError, RuntimeError, EOFError
    ):
        others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_Inert, name) for name in others]):
            content = torch.load(path, "cpu", weights_only=True)
        if not isinstance(content, dict):
            raise ValueError("it holds no state_dict")
        tensors = content.get("state_dict", content)
        return {key: value for key, value in tensors.items() if isinstance(value, Tensor)}
