"""The settings of a run. The defaults are PVCap's.

A pseudo frame is a scene that the mixer makes from the training scans' rooms and objects. The
teacher is a frozen model that captions those objects.
"""

from typing import Literal

from pydantic import Field, PositiveInt

from pvcap.augment import AugmentConfig, MixConfig
from pvcap.config import Config
from pvcap.model import ModelConfig
from pvcap.text.erasing import ErasingConfig
from pvcap.train.pseudocap.teacher import TeacherConfig

STAGES = ("mle", "pseudocap", "scst")
"""The stages of training, in their order."""
MACHINE_SETTINGS = {"backend", "workers", "save_minutes"}
"""The settings that may change when a run resumes."""


class StageConfig(Config):
    """A stage's length and learning rate: a linear rise, and then a cosine fall."""

    epochs: float = Field(default=300, gt=0)
    """The stage's length. An epoch has as many samples as the stage has scans."""
    learning_rate: float = Field(default=5e-4, gt=0)
    """The peak learning rate."""
    warm_up: float = Field(default=0.1, ge=0, le=1)
    """The share of the steps in which the rate rises."""
    final_rate: float = Field(default=0, ge=0)
    """The rate at which the fall ends."""


class MLEConfig(StageConfig):
    """The first stage: maximum likelihood on the real scans."""

    captions_from: float = Field(default=0, ge=0, lt=1)
    """The share of the steps that pass before the caption loss counts."""
    grounding_from: float = Field(default=0, ge=0, lt=1)
    """The share of the steps that pass before the grounding losses count."""


class PseudoCapConfig(StageConfig):
    """The second stage: real scans, and pseudo frames with a teacher's captions."""

    probability: float = Field(default=0.5, ge=0, le=1)
    """The chance that a sample is a pseudo frame."""


class SCSTConfig(StageConfig):
    """The third stage: self-critical sequence training of the caption head alone."""

    epochs: float = Field(default=100, gt=0)
    """The stage's length. An epoch has as many samples as there are scans with captions."""
    learning_rate: float = Field(default=1e-5, gt=0)
    """The peak learning rate."""
    beams: int = Field(default=5, ge=2, le=32)
    """The captions tried for each object."""
    objects: PositiveInt = 16
    """The most objects that are taken from one scan in a step."""


class FineTuneConfig(Config):
    """Adapting the included model to a database's scans and classes, without forgetting."""

    enabled: bool = False
    """Whether the model keeps its own classes and norm statistics, and gains any new classes."""
    simulated: float = Field(default=0.5, ge=0, lt=1)
    """The share of the samples that are freshly simulated rooms, with all the model's classes."""
    pasted: float = Field(default=0.5, ge=0, le=1)
    """The chance that the mixer pastes objects into a training scan, in the `mle` stage."""
    head_rate: float = Field(default=10, ge=0)
    """The detection head's learning rate, as a multiple of the backbone's. With 0 it stays."""
    start_share: float = Field(default=0.5, ge=0, lt=1)
    """After `mle`, the detector is averaged with the starting one, which has this weight."""
    scored_rooms: int = Field(default=12, ge=0, le=1000)
    """How many other simulated rooms are scored before and after, to show any forgetting."""

    def idle_settings(self) -> dict[str, str]:
        """All the other settings, unless it is enabled."""
        names = [] if self.enabled else type(self).model_fields.keys() - {"enabled"}
        return dict.fromkeys(names, "finetune.enabled is false")


class TrainConfig(Config):
    """Everything that decides a run's result, besides its data."""

    model: ModelConfig = ModelConfig()
    """The network."""
    stages: tuple[str, ...] = STAGES
    """The stages that run, unless `--stages` names others."""
    glove: str | None = None
    """A text file of word vectors, which then stay fixed."""
    pretrained: str | None = None
    """A Pointcept SpUNet checkpoint for the backbone, which then has that one's widths."""
    pretrained_colours: Literal["signed", "unit"] | None = None
    """The colour range that it was trained on. By default, the one that fits its first norm."""
    seed: int = Field(default=0, ge=0)
    """On a CPU, a seed and a thread count give the same weights every time."""
    batch_size: PositiveInt = 8
    """The samples in one step, over all processes."""
    accumulate: PositiveInt = 1
    """The parts in which each process takes its share of a batch, to save memory.

    Batch norm sees one part at a time.
    """
    precision: Literal["float32", "bf16", "fp16"] = "float32"
    """`float32`, or mixed precision in `bf16` or `fp16`."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """With `muon`, the backbone's matrices take Muon's steps, and all other weights AdamW's."""
    weight_decay: float = Field(default=1e-4, ge=0)
    """For matrices. Biases and norms have none."""
    gradient_clip: float = Field(default=10.0, ge=0)
    """The largest norm of the whole gradient. With 0 it is not clipped."""
    detector_rate: float = Field(default=1.0, ge=0)
    """The learning rate of the backbone and the detection head, as a multiple of the stage's.

    With 0 they are frozen, batch norms included, and only the language heads learn.
    """
    grounding_rate: float = Field(default=1.0, gt=0)
    """The learning rate of the enhancement and the grounding head, as a multiple of the stage's."""
    detection_weight: float = Field(default=1.0, ge=0)
    """The weight of the detection losses: alpha in PVCap's equation 6."""
    caption_weight: float = Field(default=1.0, ge=0)
    """The weight of the caption loss."""
    grounding_weight: float = Field(default=0.3, ge=0)
    """The weight of the two grounding losses."""
    sentences: PositiveInt = 8
    """The most sentences that the grounding head gets for one scan in a step."""
    epoch: Literal["scans", "sentences"] = "scans"
    """What an epoch covers once. With `sentences`, both heads get one group of them each time."""
    erasing: ErasingConfig = ErasingConfig()
    """Random changes to the grounding head's sentences."""
    mle: MLEConfig = MLEConfig()
    """The first stage: maximum likelihood on the real scans."""
    pseudocap: PseudoCapConfig = PseudoCapConfig()
    """The second stage, with pseudo frames."""
    scst: SCSTConfig = SCSTConfig()
    """The third stage: self-critical sequence training."""
    finetune: FineTuneConfig = FineTuneConfig()
    """Fine-tuning on a few scans."""
    augment: AugmentConfig = AugmentConfig()
    """Random mirroring, turning and scaling of each sample."""
    hide_colour: float = Field(default=0.05, ge=0, le=1)
    """The chance that a sample has no colour, and so no colour words."""
    hide_normals: float = Field(default=0.05, ge=0, le=1)
    """The chance that a sample's normals are estimated, as for a scan that has none."""
    drop_points: float = Field(default=0, ge=0, lt=1)
    """The largest share of a sample's points that is left out, as in a sparser scan."""
    max_voxels: int = Field(default=200_000, ge=100)
    """A larger training scan is cut to this many, round a random spot. Evaluation cuts nothing."""
    mix: MixConfig = MixConfig()
    """The mixer that makes pseudo frames. The run's seed is added to its own."""
    teacher: TeacherConfig = TeacherConfig()
    """The teacher that captions pseudo frames."""
    validate_epochs: float = Field(default=10, ge=0)
    """Validate this often, as well as after each stage. With 0, only then."""
    save_minutes: float = Field(default=10, ge=0)
    """How often the state that `--resume` needs is saved."""
    backend: Literal["auto", "torch", "numba", "triton", "triton-sorted", "spconv"] = "auto"
    """The sparse kernels: `auto`, `torch`, `numba`, `triton`, `triton-sorted` or `spconv`."""
    workers: int | None = Field(default=None, ge=0)
    """Loader processes. By default none on a CPU, whose cores the network needs.

    As many again check the teacher's captions.
    """

    def stage(self, name: str) -> StageConfig:
        """The settings of the stage called `name`."""
        return getattr(self, name)
