"""Training settings, and the named sets of them."""

import logging
from collections.abc import Callable

from pydantic import Field, PositiveInt

from pvcap.augment import AugmentConfig, MixConfig
from pvcap.config import Config
from pvcap.errors import PvcapError
from pvcap.model import CaptionConfig, Checkpoint, HeadConfig, ModelConfig, UNetConfig
from pvcap.model.checkpoint import choose_device
from pvcap.model.sparse import backends
from pvcap.model.teacher import TeacherConfig

log = logging.getLogger("pvcap")

STAGES = ("mle", "pseudocap")


class StageConfig(Config):
    epochs: float = Field(default=300, gt=0)
    """An epoch has as many samples as there are training scans."""
    learning_rate: float = Field(default=5e-4, gt=0)
    """The peak of a one-cycle schedule."""


class PseudoCapConfig(StageConfig):
    probability: float = Field(default=0.5, ge=0, le=1)
    """The chance that a sample is a pseudo frame."""


class TrainConfig(Config):
    """The defaults are the paper's."""

    model: ModelConfig = ModelConfig()
    seed: int = Field(default=0, ge=0)
    batch_size: PositiveInt = 8
    weight_decay: float = Field(default=1e-4, ge=0)
    gradient_clip: float = Field(default=10.0, gt=0)
    detection_weight: float = Field(default=1.0, ge=0)
    """Alpha in the paper's equation 6."""
    mle: StageConfig = StageConfig()
    pseudocap: PseudoCapConfig = PseudoCapConfig()
    augment: AugmentConfig = AugmentConfig()
    mix: MixConfig = MixConfig()
    teacher: TeacherConfig = TeacherConfig()
    backend: backends.Name = "auto"
    workers: int | None = Field(default=None, ge=0)
    """Loader processes. By default none on a CPU, whose cores the network needs."""


def tiny() -> TrainConfig:
    """Learns the procedural rooms in minutes on two cores."""
    return TrainConfig(
        model=ModelConfig(
            voxel=0.08,
            inputs=("colour", "normal", "height", "offset"),
            backbone=UNetConfig(
                stem=16,
                stem_kernel=3,
                widths=(32, 48, 64, 64, 64, 48, 48),
                blocks=(1,) * 7,
                norm_momentum=0.03,
            ),
            head=HeadConfig(kind="flat", width=64, nms_iou=0.25),
            caption=CaptionConfig(width=96, layers=1, dropout=0, context=16, colour_shortcut=True),
        ),
        batch_size=2,
        weight_decay=0.02,
        gradient_clip=5,
        detection_weight=0.3,
        mle=StageConfig(epochs=16, learning_rate=4e-3),
        pseudocap=PseudoCapConfig(epochs=2, learning_rate=5e-4),
    )


def small() -> TrainConfig:
    """The most that is practical on a CPU for real scans."""
    model = {
        "voxel": 0.04,
        "backbone": {"widths": (32, 64, 96, 128, 96, 64, 48), "blocks": (1, 1, 2, 2, 1, 1, 1)},
        "head": {"width": 96},
        "caption": {"width": 128, "layers": 2, "dropout": 0.1, "context": 48},
    }
    schedule = {"mle": {"epochs": 60}, "pseudocap": {"epochs": 20, "learning_rate": 1e-3}}
    return tiny().updated({"model": model, "detection_weight": 1, **schedule})


PRESETS: dict[str, Callable[[], TrainConfig]] = {
    "tiny": tiny,
    "small": small,
    "pvcap-sparseunet": TrainConfig,
}


def preset(name: str) -> TrainConfig:
    if name not in PRESETS:
        raise PvcapError(f"There is no preset '{name}'. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]()


def choose(
    name: str | None, init: Checkpoint | None, device: str | None
) -> tuple[str, TrainConfig]:
    """The named preset; else the starting checkpoint's settings; else what suits the device."""
    if name is not None:
        return name, preset(name)
    if init is not None:
        log.info("Using the settings that the starting checkpoint was trained with.")
        config = TrainConfig(model=init.model.config)
        return "continued", config.updated(init.training, "the checkpoint's settings")
    on_gpu = choose_device(device).type == "cuda"
    name = "pvcap-sparseunet" if on_gpu else "small"
    log.info("Using the preset '%s', which suits a %s.", name, "GPU" if on_gpu else "CPU")
    return name, preset(name)
