"""The network's settings. The defaults are the paper's, with its wide SparseUNet."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from pvcap.config import Config

Input = Literal["colour", "normal", "height", "offset", "multiview"]
_Seven = Annotated[tuple[PositiveInt, ...], Field(min_length=7, max_length=7)]
_Kernel = Literal[3, 5, 7, 9]


class UNetConfig(Config):
    one_of_several = True
    kind: Literal["sparseunet"] = "sparseunet"
    stem: PositiveInt = 32
    stem_kernel: _Kernel = 5
    widths: _Seven = (48, 96, 192, 384, 384, 192, 96)
    """Four stages down, then three up."""
    blocks: _Seven = (2, 3, 4, 6, 2, 2, 2)
    norm_momentum: float = Field(default=0.01, gt=0, le=1)


class PTv2Config(Config):
    """Each tuple has an entry for each level, from the finest."""

    one_of_several = True
    kind: Literal["ptv2"] = "ptv2"
    widths: tuple[PositiveInt, ...] = Field(default=(48, 96, 192, 384, 512), min_length=2)
    blocks: tuple[PositiveInt, ...] = (1, 2, 2, 6, 2)
    cells: tuple[Annotated[float, Field(ge=1)], ...] = (3, 7.5, 18.75, 46.875)
    """The side of each later level's cells, in input voxels."""
    group_width: PositiveInt = 8
    neighbours: int = Field(default=16, ge=1, le=64)
    first_neighbours: PositiveInt = 8
    """For the first level's encoder."""
    drop_path: float = Field(default=0.3, ge=0, lt=1)

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if not len(self.widths) == len(self.blocks) == len(self.cells) + 1:
            raise ValueError("give as many blocks as widths, and one fewer cells")
        if any(width % self.group_width for width in self.widths):
            raise ValueError("every width must be a multiple of group_width")
        return self


class Swin3DConfig(Config):
    """Each tuple has an entry for each level, from the finest. The defaults are Swin3D-S."""

    one_of_several = True
    kind: Literal["swin3d"] = "swin3d"
    widths: tuple[PositiveInt, ...] = Field(default=(48, 96, 192, 384, 384), min_length=2)
    heads: tuple[PositiveInt, ...] = (6, 6, 12, 24, 24)
    blocks: tuple[PositiveInt, ...] = (2, 4, 9, 4, 4)
    windows: tuple[Annotated[int, Field(ge=2, le=11)], ...] = (5, 7, 7, 7, 7)
    """The side of a window, in the level's own voxels."""
    drop_path: float = Field(default=0.3, ge=0, lt=1)

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if not len(self.widths) == len(self.heads) == len(self.blocks) == len(self.windows):
            raise ValueError("give as many heads, blocks and windows as widths")
        if any(width % heads for width, heads in zip(self.widths, self.heads, strict=True)):
            raise ValueError("each width must be a multiple of its number of heads")
        return self


class LevelConfig(Config):
    centres: PositiveInt
    radius: float = Field(gt=0)
    neighbours: PositiveInt
    widths: tuple[PositiveInt, ...] = Field(min_length=1)


class PointNetConfig(Config):
    """It makes the network 3DJCG."""

    one_of_several = True
    kind: Literal["pointnet"] = "pointnet"
    points: int = Field(default=40_000, ge=1, le=1_000_000)
    """How many of a scan's it reads. Those of a smaller one repeat."""
    levels: tuple[LevelConfig, ...] = Field(
        default=(
            LevelConfig(centres=2048, radius=0.2, neighbours=64, widths=(64, 64, 128)),
            LevelConfig(centres=1024, radius=0.4, neighbours=32, widths=(128, 128, 256)),
            LevelConfig(centres=512, radius=0.8, neighbours=16, widths=(128, 128, 256)),
            LevelConfig(centres=256, radius=1.2, neighbours=16, widths=(128, 128, 256)),
        ),
        min_length=3,
    )
    width: PositiveInt = 256


class HeadConfig(Config):
    kind: Literal["cagroup", "faces", "flat", "votenet"] = "cagroup"
    width: PositiveInt = 64
    proposals: int = Field(default=256, ge=1, le=2048)
    """VoteNet's clusters; for the others, the most boxes that the grounding head chooses among."""
    group_kernel: _Kernel = 9
    """CAGroup3D only: the kernel on each class's own grid."""
    wide_kernel: _Kernel = 5
    """CAGroup3D only: the kernel on each class's grid of three times the cell size."""
    nms_iou: float = Field(default=0.5, ge=0, le=1)
    views: int = Field(default=1, ge=1, le=4)
    """`faces` only: in how many mirrored views a scene is read, outside training."""
    min_score: float = Field(default=0.25, ge=0, le=1)
    """The default threshold of `caption`."""
    even_odds: float | None = Field(default=None, gt=0, lt=1)
    """The raw score at which half of the boxes are right. It makes `caption`'s scores chances."""

    def idle_settings(self) -> dict[str, str]:
        idle = [] if self.kind == "cagroup" else ["group_kernel", "wide_kernel"]
        if self.kind == "faces":
            idle.append("nms_iou")
        else:
            idle.append("views")
        return dict.fromkeys(idle, f"the head is of the kind {self.kind}")


class JointConfig(Config):
    """For 3DJCG's feature enhancement and its two heads, on either network."""

    width: PositiveInt = 128
    heads: PositiveInt = 4
    layers: int = Field(default=2, ge=0)
    """Of the enhancement. With 0 there is none."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    word_width: PositiveInt = 300
    fixed_words: bool = False
    """Whether the word vectors stay as they start, which `--glove` switches on."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of the number of heads")
        return self


class GroundingConfig(Config):
    enabled: bool = False
    state: PositiveInt = 256
    """The GRU's width."""
    paste: float = Field(default=0.5, ge=0, le=1)
    """The chance, in training, that the batch's other scenes lend each their objects as decoys."""
    max_tokens: int = Field(default=127, ge=2, le=1000)
    """A sentence is cut to this many, with its end marker."""


class CaptionConfig(Config):
    enabled: bool = True
    kind: Literal["transformer", "recurrent"] = "transformer"
    """PVCap's, or 3DJCG's. The second takes its attention's sizes from `joint`."""
    width: PositiveInt = 256
    """For the recurrent head, of its state."""
    sampling: float = Field(default=0.1, ge=0, le=1)
    """The chance, in training, that the recurrent head goes on from its own word."""
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    dropout: float = Field(default=0.1, ge=0, lt=1)
    context: PositiveInt = 128
    """How many of the nearest voxels, or of 3DJCG's proposals, an object attends to."""
    colour_shortcut: bool = False
    """Also show the head each voxel's input colour, which the paper does not.

    Detection gives the backbone no reason to keep colour, and a short run never learns to.
    """
    constrained: bool = False
    """Whether `caption` only chooses among sentences that are true of the boxes that it found."""
    max_tokens: int = Field(default=32, ge=2, le=256)
    """The longest caption, with its end marker."""

    def idle_settings(self) -> dict[str, str]:
        idle = ["layers", "heads", "dropout"] if self.kind == "recurrent" else ["sampling"]
        return dict.fromkeys(idle, f"the caption head is of the kind {self.kind}")

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the number of heads")
        return self


class ModelConfig(Config):
    voxel: float = Field(default=0.02, ge=0.005, le=1)
    """Metres. The backbone's output has cells of twice this size."""
    inputs: tuple[Input, ...] = Field(default=("colour", "normal"), min_length=1)
    """`height` is above the scan's lowest points, and `offset` is the position in the voxel."""
    colours: Literal["signed", "unit"] = "signed"
    """Whether they run from -1 to 1, or from 0 to 1."""
    normals: Literal["given", "estimated"] = "given"
    """With `estimated`, a scan's own normals are never used, so their signs cannot matter."""
    multiview_channels: PositiveInt = 128
    backbone: UNetConfig | PTv2Config | Swin3DConfig | PointNetConfig = Field(
        default=UNetConfig(), discriminator="kind"
    )
    head: HeadConfig = HeadConfig()
    caption: CaptionConfig = CaptionConfig()
    grounding: GroundingConfig = GroundingConfig()
    joint: JointConfig = JointConfig()

    @property
    def channels(self) -> list[Input]:
        """The input that each channel is of."""
        sizes = {"height": 1, "multiview": self.multiview_channels}
        return [name for name in self.inputs for _ in range(sizes.get(name, 3))]

    def idle_settings(self) -> dict[str, str]:
        idle = {} if "multiview" in self.inputs else {"multiview_channels": "multiview"}
        idle |= {} if "colour" in self.inputs else {"colours": "colour"}
        idle |= {} if "normal" in self.inputs else {"normals": "normal"}
        return {name: f"{needed} is not among the inputs" for name, needed in idle.items()}

    @field_validator("backbone", mode="before")
    @classmethod
    def _sparse_unet_by_default(cls, value: object) -> object:
        return {"kind": "sparseunet"} | value if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _inputs_make_sense(self) -> Self:
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError("name each input once")
        if self.caption.colour_shortcut and "colour" not in self.inputs:
            raise ValueError("caption.colour_shortcut needs colour among the inputs")
        if (self.backbone.kind == "pointnet") != (self.head.kind == "votenet"):
            raise ValueError("the pointnet backbone and the votenet head go only with each other")
        return self
