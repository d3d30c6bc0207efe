"""Named settings, from a demo's to the paper's."""

from collections.abc import Callable
from typing import Any

from pvcap.augment import AugmentConfig
from pvcap.errors import PvcapError
from pvcap.model import ModelConfig
from pvcap.model.backbones.sparse_unet import SparseUNetConfig
from pvcap.model.heads.captioning.transformer import TransformerCaptionConfig
from pvcap.model.heads.detection.flat import FlatHeadConfig
from pvcap.model.heads.grounding.relational import RelationalConfig
from pvcap.model.heads.layers import JointConfig
from pvcap.text.erasing import ErasingConfig
from pvcap.train.config import MLEConfig, PseudoCapConfig, SCSTConfig, TrainConfig

_DISABLED = {"enabled": False}
OUR_PSEUDOCAP: dict[str, Any] = {
    "pseudocap": {"probability": 0.8},
    "mix": {"mode": "plausible", "keep_objects": True, "scale": 0.15},
    "teacher": {"draws": 12, "check": True, "mend": True, "known_boxes": True},
}
"""Our changes to PseudoCap: what did best in `benchmarks/pseudocap.py`."""


def tiny() -> TrainConfig:
    """Learns from simulated rooms in minutes on two cores."""
    return TrainConfig(
        model=ModelConfig(
            voxel=0.08,
            inputs=("colour", "normal", "height", "offset"),
            backbone=SparseUNetConfig(
                stem=16,
                stem_kernel=3,
                widths=(32, 48, 64, 64, 64, 48, 48),
                blocks=(1,) * 7,
                norm_momentum=0.03,
            ),
            head=FlatHeadConfig(width=64, proposals=32, nms_iou=0.25),
            caption=TransformerCaptionConfig(
                width=96, layers=1, dropout=0, context=16, colour_shortcut=True, neighbours=6
            ),
            grounding=RelationalConfig(enabled=True, state=64),
            joint=JointConfig(width=64, dropout=0, word_width=48),
            score_checked=True,
        ),
        batch_size=2,
        weight_decay=0.02,
        gradient_clip=5,
        detection_weight=0.3,
        grounding_weight=0.05,
        grounding_rate=0.25,
        sentences=24,
        erasing=ErasingConfig(words=0.05, subject=0.1),
        mle=MLEConfig(epochs=16, learning_rate=4e-3),
        pseudocap=PseudoCapConfig(epochs=2, learning_rate=5e-4),
        scst=SCSTConfig(epochs=2, learning_rate=2e-4),
        validate_epochs=0,
    ).updated(OUR_PSEUDOCAP)


def tiny_multiview() -> TrainConfig:
    """`tiny` with multiview features too, as `pvcap-db build --features` computes them."""
    return tiny().updated({"model": {"inputs": (*tiny().model.inputs, "multiview")}})


def small() -> TrainConfig:
    """The most that is practical on a CPU for real scans."""
    model = {
        "voxel": 0.04,
        "backbone": {"widths": (32, 64, 96, 128, 96, 64, 48), "blocks": (1, 1, 2, 2, 1, 1, 1)},
        "head": {"width": 96, "proposals": 128},
        "grounding": {"state": 128},
        "joint": {"width": 128, "dropout": 0.1, "word_width": 96},
        "caption": {"width": 128, "layers": 2, "dropout": 0.1, "context": 48},
    }
    changes = {
        "model": model,
        "detection_weight": 1,
        "mle": {"epochs": 60},
        "pseudocap": {"epochs": 20, "learning_rate": 1e-3},
        "scst": {"epochs": 10, "learning_rate": 5e-5},
    }
    return tiny().updated(changes)


def indoor() -> TrainConfig:
    """The included model's detector, for rooms from `pvcap synth`. `indoor-heads` follows it."""
    backbone = {"widths": (32, 64, 112, 128, 112, 80, 64), "blocks": (1, 2, 2, 1, 1, 1, 1)}
    inference = {"views": 4, "even_odds": 0.27, "min_score": 0.3}  # chosen on real scans
    model = {
        "voxel": 0.04,
        "normals": "estimated",
        "backbone": backbone,
        "head": {"kind": "faces", "width": 96, "proposals": 64} | inference,
        "caption": {"neighbours": 0},
        "grounding": {"kind": "attention", "paste": 0.1},
    }
    changes = {
        "model": model,
        "stages": ("mle",),
        "batch_size": 4,
        "optimiser": "muon",
        "precision": "bf16",
        "weight_decay": 0.05,
        "detection_weight": 1,
        "caption_weight": 0.3,
        "hide_colour": 0.3,
        "hide_normals": 0,
        "drop_points": 0.7,
        "max_voxels": 40_000,
        "mle": {
            "epochs": 4,
            "learning_rate": 6e-3,
            "warm_up": 0.03,
            "captions_from": 0.6,
            "grounding_from": 0.6,
        },
    }
    return tiny().updated(changes)


def indoor_heads() -> TrainConfig:
    """The included model's language heads, on a frozen detector from `--init`."""
    changes = {
        "model": {
            "caption": {"neighbours": 8},
            "grounding": {"kind": "relational", "state": 96, "paste": 0},
        },
        "batch_size": 2,
        "precision": "float32",
        "weight_decay": 0.02,
        "detector_rate": 0,
        "grounding_rate": 1,
        "caption_weight": 1,
        "grounding_weight": 1,
        "sentences": 48,
        "erasing": {"words": 0.02, "subject": 0, "reorder": 0},
        "hide_colour": 0.15,
        "drop_points": 0.5,
        "mle": {"epochs": 1.5, "learning_rate": 2e-3, "captions_from": 0, "grounding_from": 0},
    }
    return indoor().updated(changes)


def indoor_joint() -> TrainConfig:
    """The included model's last run, from `--init`: the detector again, and then all its parts."""
    as_in_indoor = {"batch_size", "precision", "weight_decay", "hide_colour", "drop_points"}
    as_in_indoor |= {"detector_rate", "caption_weight", "grounding_weight"}
    changes = {
        "seed": 1,  # for other samples than the first run's
        "grounding_rate": 0.5,
        "sentences": 32,
        "mle": {"epochs": 4, "learning_rate": 4e-3, "captions_from": 0.65, "grounding_from": 0.65},
    }
    return indoor_heads().updated(indoor().model_dump(include=as_in_indoor) | changes)


def finetune() -> TrainConfig:
    """Adapts the included model to your scans and classes. `--init indoor` takes it by default."""
    changes = {
        "finetune": {"enabled": True},
        "optimiser": "adamw",
        "detector_rate": 1,
        "caption_weight": 0.3,
        "grounding_weight": 0.05,
        "sentences": 8,
        "drop_points": 0.2,
        "max_voxels": 30_000,
        "mix": {"counts": "balanced"},
        "mle": {"epochs": 10, "learning_rate": 3e-4, "warm_up": 0.1},
        "pseudocap": {"learning_rate": 1e-4},
    }
    return indoor_heads().updated(changes)


def sparse_unet() -> TrainConfig:
    """PVCap with its wide SparseUNet."""
    return TrainConfig()


def large() -> TrainConfig:
    """The paper's wide SparseUNet, with our PseudoCap and our checked captions."""
    model = {"caption": {"neighbours": 8}, "score_checked": True}
    return TrainConfig().updated(OUR_PSEUDOCAP | {"model": model})


def tiny_ptv2() -> TrainConfig:
    """`tiny` with a small PTv2, to try that backbone on a CPU."""
    sizes = {"widths": (16, 48, 64, 64), "blocks": (1, 1, 1, 1), "cells": (2.5, 6, 14)}
    backbone = {"kind": "ptv2", "neighbours": 8, "drop_path": 0, **sizes}
    mle = {"epochs": 8, "learning_rate": 6e-3}
    return tiny().updated({"model": {"backbone": backbone, "grounding": _DISABLED}, "mle": mle})


def tiny_swin3d() -> TrainConfig:
    """`tiny` with a small Swin3D, to try that backbone on a CPU."""
    sizes = {"widths": (16, 48, 64, 64), "heads": (1, 3, 4, 4), "blocks": (1, 2, 2, 2)}
    backbone = {"kind": "swin3d", "windows": (2, 4, 5, 5), "drop_path": 0, **sizes}
    mle = {"epochs": 8, "learning_rate": 3e-3}
    return tiny().updated({"model": {"backbone": backbone, "grounding": _DISABLED}, "mle": mle})


def ptv2() -> TrainConfig:
    """PVCap with PTv2. Its authors also give it each point's place, for which height stands in."""
    inputs = ("colour", "normal", "height", "offset")
    return TrainConfig().updated({"model": {"backbone": {"kind": "ptv2"}, "inputs": inputs}})


def swin3d() -> TrainConfig:
    """PVCap with Swin3D-S."""
    model = {"backbone": {"kind": "swin3d"}, "inputs": ("colour", "normal", "offset")}
    return TrainConfig().updated({"model": model, "max_voxels": 150_000})


def swin3d_large() -> TrainConfig:
    """PVCap with Swin3D-L."""
    sizes = {"widths": (80, 160, 320, 640, 640), "heads": (10, 10, 20, 40, 40)}
    return swin3d().updated({"model": {"backbone": sizes}})


def jcg() -> TrainConfig:
    """3DJCG, in its paper's "3D only" setting."""
    model = {
        "inputs": ("colour", "normal", "height"),
        "backbone": {"kind": "pointnet"},
        "head": {"kind": "votenet", "width": 128, "nms_iou": 0.25},
        "caption": {"kind": "recurrent", "width": 512, "context": 20, "max_tokens": 31},
        "grounding": {"enabled": True},
    }
    rates = {"learning_rate": 5e-4, "warm_up": 0, "final_rate": 1e-5}
    return TrainConfig(
        model=ModelConfig().updated(model),
        stages=("mle",),
        batch_size=10,
        epoch="sentences",
        weight_decay=1e-5,
        gradient_clip=0,
        detector_rate=4,
        caption_weight=0.2,
        mle=MLEConfig(epochs=200, captions_from=0.75).updated(rates),
        pseudocap=PseudoCapConfig(epochs=20, learning_rate=1e-4),
        scst=SCSTConfig(epochs=20),
        augment=AugmentConfig(mirror=0.42, quarter_turns=False),
    )


def tiny_jcg() -> TrainConfig:
    """A small 3DJCG for a CPU. With so few steps, many seeds and shallow layers learn best."""
    levels = [(1024, 0.25, 8, 32), (1024, 0.45, 10, 48), (384, 0.7, 10, 64), (96, 1.3, 10, 96)]
    backbone = {
        "points": 4096,
        "width": 64,
        "levels": [
            {"centres": centres, "radius": radius, "neighbours": count, "widths": (width,)}
            for centres, radius, count, width in levels
        ],
    }
    model = {
        "backbone": backbone,
        "head": {"width": 64, "proposals": 128},
        "caption": {"width": 128, "context": 8},
        **tiny().model.model_dump(include={"grounding", "joint", "score_checked"}),
    }
    as_in_tiny = {"sentences", "erasing", "epoch", "weight_decay", "validate_epochs"}
    changes = {
        "model": model,
        "batch_size": 4,
        "detector_rate": 2,
        "grounding_rate": 0.33,
        "gradient_clip": 20,
        "caption_weight": 1,
        "grounding_weight": 1,
        "mle": {"epochs": 40, "learning_rate": 3e-3, "warm_up": 0.05, "captions_from": 0.5},
        "pseudocap": {"epochs": 4, "learning_rate": 3e-4},
        "scst": {"epochs": 4, "learning_rate": 2e-4},
        "augment": {"mirror": 0.5, "quarter_turns": True, "yaw": 0},
    }
    return jcg().updated(tiny().model_dump(include=as_in_tiny) | changes)


PRESETS: dict[str, Callable[[], TrainConfig]] = {
    "tiny": tiny,
    "tiny-multiview": tiny_multiview,
    "tiny-ptv2": tiny_ptv2,
    "tiny-swin3d": tiny_swin3d,
    "tiny-3djcg": tiny_jcg,
    "small": small,
    "indoor": indoor,
    "indoor-heads": indoor_heads,
    "indoor-joint": indoor_joint,
    "finetune": finetune,
    "large": large,
    "pvcap-sparseunet": sparse_unet,
    "pvcap-ptv2": ptv2,
    "pvcap-swin3d": swin3d,
    "pvcap-swin3d-l": swin3d_large,
    "3djcg": jcg,
}
"""The presets, by name."""


def preset(name: str) -> TrainConfig:
    """The settings of the preset called `name`, such as `tiny` or `pvcap-sparseunet`."""
    if name not in PRESETS:
        raise PvcapError(f"There is no preset '{name}'. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]()
