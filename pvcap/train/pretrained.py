"""Starting from a backbone that Pointcept trained.

The stem is the backbone's first convolution.
"""

from pathlib import Path

import torch
from torch import Tensor

from pvcap.db import Store
from pvcap.errors import PvcapError
from pvcap.model import ModelConfig
from pvcap.model.backbones.pointcept import read_spunet
from pvcap.model.backbones.sparse_unet import SparseUNetConfig
from pvcap.model.inputs import prepare_scene, voxelise
from pvcap.model.ops.sparse import choose_backend
from pvcap.runtime.progress import log
from pvcap.train.config import TrainConfig

_SCANS_TRIED = 4  # the training scans on which each colour range is tried
_NORM_EPS = 1e-3  # that of SparseUNet's batch norms


def read_pretrained_backbone(
    db: Store, config: TrainConfig
) -> tuple[ModelConfig, dict[str, Tensor]]:
    """Read the file that `config` names as `pretrained`, for training on `db`.

    Returns:
        The model's settings with the file's widths and colour range, and the backbone's weights.
    """
    base = config.model.backbone
    if not isinstance(base, SparseUNetConfig):
        raise PvcapError(
            f"Only SparseUNet takes pretrained weights, and this backbone is {base.kind}."
        )
    backbone, weights = read_spunet(Path(str(config.pretrained)), config.model.channels, base)
    model_config = config.model.updated({"backbone": backbone.model_dump()})

    # Pointcept's colours ran from -1 until its version 1.6, and a checkpoint does not say which.
    def mismatch(colours: str) -> float:
        settings = model_config.updated({"colours": colours})
        return _stem_mismatch(db, settings, weights, backbone.stem_kernel)

    colours: str | None = config.pretrained_colours
    if colours is None:
        colours = "signed" if mismatch("signed") <= mismatch("unit") else "unit"
    log.info(
        "The backbone is %s, of widths %s, with colours from %s to 1.",
        config.pretrained,
        ", ".join(map(str, backbone.widths)),
        -1 if colours == "signed" else 0,
    )
    return model_config.updated({"colours": colours}), weights


def _stem_mismatch(
    db: Store, config: ModelConfig, weights: dict[str, Tensor], kernel_size: int
) -> float:
    """How far the stem's mean output on a few scans is from the one that its norm remembers."""
    scenes = [prepare_scene(db[row], config) for row in db.split("train")[:_SCANS_TRIED]]
    grid, inputs, _ = voxelise(scenes, choose_backend("auto", torch.device("cpu")))
    mean = grid.backend.submanifold_conv(inputs, weights["stem.weight"], grid, kernel_size).mean(0)
    squared_errors = (mean - weights["stem_norm.running_mean"]).square()
    return (squared_errors / (weights["stem_norm.running_var"] + _NORM_EPS)).mean().item()
