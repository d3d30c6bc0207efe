"""The settings of a run. The defaults are PVCap's."""

from typing import Literal

from pydantic import Field, PositiveInt

from pvcap.augment import AugmentConfig, MixConfig
from pvcap.config import Config
from pvcap.model import ModelConfig
from pvcap.model.ops.sparse import backends
from pvcap.text.erasing import ErasingConfig
from pvcap.train.pseudocap.teacher import TeacherConfig

STAGES = ("mle", "pseudocap", "scst")

OF_THE_MACHINE = {"backend", "workers", "save_minutes"}
"""Settings that may change when a run resumes."""


class StageConfig(Config):
    epochs: float = Field(default=300, gt=0)
    """An epoch has as many samples as the stage has scans."""
    learning_rate: float = Field(default=5e-4, gt=0)
    """The peak of a one-cycle schedule."""
    warm_up: float = Field(default=0.1, ge=0, le=1)
    """The share of the steps in which it rises."""
    final_rate: float = Field(default=0, ge=0)


class MLEConfig(StageConfig):
    captions_from: float = Field(default=0, ge=0, lt=1)
    """The share of the steps that pass before the caption loss counts."""
    grounding_from: float = Field(default=0, ge=0, lt=1)
    """The same for the grounding losses."""


class PseudoCapConfig(StageConfig):
    probability: float = Field(default=0.5, ge=0, le=1)
    """The chance that a sample is a pseudo frame."""


class SCSTConfig(StageConfig):
    epochs: float = Field(default=100, gt=0)
    learning_rate: float = Field(default=1e-5, gt=0)
    beams: int = Field(default=5, ge=2, le=32)
    """The captions tried for each object."""
    objects: PositiveInt = 16
    """The most that are taken from one scan in a step."""


class TrainConfig(Config):
    model: ModelConfig = ModelConfig()
    stages: tuple[str, ...] = STAGES
    """Those that run unless others are named."""
    glove: str | None = None
    """A text file of word vectors, which then stay fixed."""
    pretrained: str | None = None
    """A Pointcept SpUNet checkpoint for the backbone, which then has that one's widths."""
    pretrained_colours: Literal["signed", "unit"] | None = None
    """The range that it was trained on. By default, the one that fits its first batch norm."""
    seed: int = Field(default=0, ge=0)
    batch_size: PositiveInt = 8
    """The samples in one step, over all processes."""
    accumulate: PositiveInt = 1
    """The parts in which each process takes its share of them, to save memory."""
    precision: Literal["float32", "bf16", "fp16"] = "float32"
    optimiser: Literal["adamw", "muon"] = "adamw"
    """With `muon`, the backbone's matrices take Muon's steps, and all other weights AdamW's."""
    weight_decay: float = Field(default=1e-4, ge=0)
    gradient_clip: float = Field(default=10.0, ge=0)
    """0 is none."""
    detector_rate: float = Field(default=1.0, gt=0)
    """The detector's learning rate, as a multiple of the stage's."""
    grounding_rate: float = Field(default=1.0, gt=0)
    """The same for the enhancement and the grounding head, which collapse if it is too high."""
    detection_weight: float = Field(default=1.0, ge=0)
    """Alpha in the paper's equation 6."""
    caption_weight: float = Field(default=1.0, ge=0)
    grounding_weight: float = Field(default=0.3, ge=0)
    sentences: PositiveInt = 8
    """The most that the grounding head gets for one scan."""
    epoch: Literal["scans", "sentences"] = "scans"
    """What an epoch covers once. With `sentences`, both heads get one group of them each time."""
    erasing: ErasingConfig = ErasingConfig()
    mle: MLEConfig = MLEConfig()
    pseudocap: PseudoCapConfig = PseudoCapConfig()
    scst: SCSTConfig = SCSTConfig()
    augment: AugmentConfig = AugmentConfig()
    hide_colour: float = Field(default=0.05, ge=0, le=1)
    """The chance that a sample has no colour, and so no colour words."""
    hide_normals: float = Field(default=0.05, ge=0, le=1)
    """The chance that its normals are estimated, as for a scan that has none."""
    drop_points: float = Field(default=0, ge=0, lt=1)
    """The largest share of a sample's points that is left out, as in a sparser scan."""
    max_voxels: int = Field(default=200_000, ge=100)
    """A larger training scan is cut to this many, round a random spot."""
    mix: MixConfig = MixConfig()
    teacher: TeacherConfig = TeacherConfig()
    validate_epochs: float = Field(default=10, ge=0)
    """Validate this often, as well as after each stage. 0 is only then."""
    save_minutes: float = Field(default=10, ge=0)
    """How often the state that `--resume` needs is saved."""
    backend: backends.Name = "auto"
    workers: int | None = Field(default=None, ge=0)
    """Loader processes. By default none on a CPU, whose cores the network needs."""
