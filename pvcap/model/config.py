"""The network's settings. The defaults are the paper's, with its wide SparseUNet."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from pvcap.config import Config

Input = Literal["colour", "normal", "height", "offset"]
_Seven = Annotated[tuple[PositiveInt, ...], Field(min_length=7, max_length=7)]
_Kernel = Literal[3, 5, 7, 9]


class UNetConfig(Config):
    stem: PositiveInt = 32
    stem_kernel: _Kernel = 5
    widths: _Seven = (48, 96, 192, 384, 384, 192, 96)
    """Four stages down, then three up."""
    blocks: _Seven = (2, 3, 4, 6, 2, 2, 2)
    norm_momentum: float = Field(default=0.01, gt=0, le=1)


class HeadConfig(Config):
    kind: Literal["cagroup", "flat"] = "cagroup"
    width: PositiveInt = 64
    group_kernel: _Kernel = 9
    """CAGroup3D only: the kernel on each class's own grid."""
    wide_kernel: _Kernel = 5
    """CAGroup3D only: the kernel on each class's grid of three times the cell size."""
    nms_iou: float = Field(default=0.5, ge=0, le=1)


class CaptionConfig(Config):
    width: PositiveInt = 256
    layers: PositiveInt = 2
    heads: PositiveInt = 4
    dropout: float = Field(default=0.1, ge=0, lt=1)
    context: PositiveInt = 128
    """How many of the nearest voxels an object attends to."""
    colour_shortcut: bool = False
    """Also show the head each voxel's input colour, which the paper does not.

    Detection gives the backbone no reason to keep colour, and a short run never learns to.
    """
    max_tokens: int = Field(default=32, ge=2, le=256)
    """The longest caption, with its end marker."""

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
    backbone: UNetConfig = UNetConfig()
    head: HeadConfig = HeadConfig()
    caption: CaptionConfig = CaptionConfig()

    @model_validator(mode="after")
    def _shortcut_has_colour(self) -> Self:
        if self.caption.colour_shortcut and "colour" not in self.inputs:
            raise ValueError("caption.colour_shortcut needs colour among the inputs")
        return self
