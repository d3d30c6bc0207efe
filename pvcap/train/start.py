"""The model that a run starts from: new, with a pretrained backbone, or from a checkpoint."""

from pathlib import Path

import torch
from torch import Tensor

from pvcap.db import Store
from pvcap.errors import PvcapError, some
from pvcap.model import Checkpoint, ModelConfig, UNetConfig, VoxelCapNet
from pvcap.model.backbones.pointcept import read_spunet
from pvcap.model.heads import CAGroupHead
from pvcap.model.inputs import prepare, voxelise
from pvcap.model.sparse import choose_backend
from pvcap.progress import log
from pvcap.text import Vocabulary
from pvcap.train.config import TrainConfig


def starting_model(
    db: Store, config: TrainConfig, sentences: list[tuple[str, ...]], init: Checkpoint | None
) -> VoxelCapNet:
    vocabulary = Vocabulary.from_sentences(sentences)
    torch.manual_seed(config.seed)
    if init is not None:
        model = _continued(db, config, vocabulary, init)
    else:
        settings, backbone = _pretrained(db, config) if config.pretrained else (config.model, None)
        model = VoxelCapNet(settings, db.label_set, vocabulary)
        if backbone is not None:
            model.backbone.load_state_dict(backbone)
        if isinstance(model.head, CAGroupHead):
            training = (db.scene_table.split == "train").repeat(db.scene_table.objects)
            boxes, classes = db.object_table.box[training], db.object_table.category[training]
            model.head.fit_cells(torch.from_numpy(boxes), torch.from_numpy(classes))
    model.seen = frozenset(map(db.checksum, db.split("train"))).union(
        init.model.seen if init else ()
    )
    return model


def _continued(
    db: Store, config: TrainConfig, vocabulary: Vocabulary, init: Checkpoint
) -> VoxelCapNet:
    if config.pretrained:
        raise PvcapError("Start from --init or from a pretrained backbone, not both.")
    if init.model.captioner is not None:
        if new := [word for word in vocabulary.words if word not in init.model.vocabulary]:
            log.warning("The starting model cannot learn words that it lacks: %s.", some(new))
        vocabulary = init.model.vocabulary
    model = VoxelCapNet(config.model, db.label_set, vocabulary)
    weights, own = init.model.state_dict(), model.state_dict()
    misfits = [n for n in weights if n not in own or weights[n].shape != own[n].shape]
    misfits += [n for n in own if n not in weights and not n.startswith("captioner.")]
    ours, theirs = config.model, init.model.config
    misfits += [n for n in ("voxel", "inputs", "colours") if getattr(ours, n) != getattr(theirs, n)]
    if misfits:
        raise PvcapError(
            "The starting model does not fit these model settings "
            f"({some(misfits, 2)}). Without --preset, its own are used."
        )
    model.load_state_dict(weights, strict=False)  # a detector gains a new caption head
    return model


def _pretrained(db: Store, config: TrainConfig) -> tuple[ModelConfig, dict[str, Tensor]]:
    if not isinstance(base := config.model.backbone, UNetConfig):
        raise PvcapError(
            f"Only SparseUNet takes pretrained weights, and this backbone is {base.kind}."
        )
    backbone, weights = read_spunet(Path(str(config.pretrained)), config.model.channels, base)
    settings = config.model.updated({"backbone": backbone.model_dump()})
    colours = config.pretrained_colours or min(
        ("signed", "unit"),
        key=lambda name: _misfit(db, settings.updated({"colours": name}), weights),
    )
    log.info(
        "The backbone is %s, of widths %s, with colours from %s to 1.",
        config.pretrained,
        ", ".join(map(str, backbone.widths)),
        -1 if colours == "signed" else 0,
    )
    return settings.updated({"colours": colours}), weights


def _misfit(db: Store, settings: ModelConfig, weights: dict[str, Tensor]) -> float:
    """How far the stem's mean output on a few scans is from the one that its norm remembers.

    Pointcept's colours ran from -1 until its version 1.6, and a checkpoint does not say which.
    """
    assert isinstance(settings.backbone, UNetConfig)
    clouds = [prepare(db[row], settings) for row in db.split("train")[:4]]
    grid, x, _ = voxelise(clouds, choose_backend("auto", torch.device("cpu")))
    mean = grid.backend.submanifold(
        x, weights["stem.weight"], grid, settings.backbone.stem_kernel
    ).mean(0)
    apart = (mean - weights["stem_norm.running_mean"]).square() / (
        weights["stem_norm.running_var"] + 1e-3
    )
    return apart.mean().item()
