"""A network's settings. The defaults are PVCap's, with its wide SparseUNet."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pvcap.config import Config
from pvcap.model.backbones import BackboneConfig, PointBackbone
from pvcap.model.backbones.sparse_unet import SparseUNetConfig
from pvcap.model.heads.captioning import CaptionHeadConfig
from pvcap.model.heads.captioning.transformer import TransformerCaptionConfig
from pvcap.model.heads.detection import DetectionHeadConfig
from pvcap.model.heads.detection.cagroup import CAGroupConfig
from pvcap.model.heads.grounding import GroundingHeadConfig
from pvcap.model.heads.grounding.cross_attention import CrossAttentionConfig
from pvcap.model.heads.layers import JointConfig

InputName = Literal["colour", "normal", "height", "offset", "multiview"]

# Files of earlier releases hold these settings for every kind of head, even one that lacks them.
_STORED_FOR_EVERY_KIND = {
    "head": {"group_kernel", "wide_kernel", "nms_iou", "views"},
    "caption": {"layers", "heads", "dropout", "sampling", "constrained"},
}


class ModelConfig(Config):
    """All that it takes to build a network, besides its classes and its vocabulary."""

    voxel: float = Field(default=0.02, ge=0.005, le=1)
    """The input voxels' side, in metres. A voxel backbone's output has twice this."""
    inputs: tuple[InputName, ...] = Field(default=("colour", "normal"), min_length=1)
    """Any of `colour`, `normal`, `height`, `offset` and `multiview`.

    `height` is above the scan's lowest points, and `offset` is the position within the voxel.
    """
    colours: Literal["signed", "unit"] = "signed"
    """Whether colours run from -1 to 1 (`signed`), or from 0 to 1 (`unit`)."""
    normals: Literal["given", "estimated"] = "given"
    """With `estimated`, a scan's own normals are never used, so their signs cannot matter."""
    multiview_channels: PositiveInt = 128
    """The width of each point's multiview feature."""
    backbone: SerializeAsAny[BackboneConfig] = SparseUNetConfig()
    """The backbone. With a point backbone the network is 3DJCG, and otherwise VoxelCapNet."""
    head: SerializeAsAny[DetectionHeadConfig] = CAGroupConfig()
    """The detection head."""
    caption: SerializeAsAny[CaptionHeadConfig] = TransformerCaptionConfig()
    """The caption head."""
    grounding: SerializeAsAny[GroundingHeadConfig] = CrossAttentionConfig()
    """The grounding head."""
    joint: JointConfig = JointConfig()
    """The sizes that 3DJCG's feature enhancement and its two language heads share."""
    score_checked: bool = False
    """Whether evaluation scores what `caption` and `ground` give, after the scene graph's check.

    Otherwise it scores the heads' own output, as the papers do.
    """

    @property
    def channels(self) -> list[InputName]:
        """The input that each channel belongs to, such as `colour` three times."""
        widths = {"height": 1, "multiview": self.multiview_channels}
        return [name for name in self.inputs for _ in range(widths.get(name, 3))]

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Read the `values` that a checkpoint or a run of any release holds. It imports nothing."""
        values = dict(values)
        for part, keys in _STORED_FOR_EVERY_KIND.items():
            default = cls.model_fields[part].default
            kind = values[part].get("kind", default.kind)
            of_other_kinds = keys - set(default.registry.lookup(kind).config_class.model_fields)
            values[part] = {
                key: value for key, value in values[part].items() if key not in of_other_kinds
            }
        return cls.model_validate(values)

    def idle_settings(self) -> dict[str, str]:
        """The settings of inputs that the network does not take, each with the reason."""
        input_of = {"multiview_channels": "multiview", "colours": "colour", "normals": "normal"}
        return {
            setting: f"{name} is not among the inputs"
            for setting, name in input_of.items()
            if name not in self.inputs
        }

    @field_validator("backbone", "head", "caption", "grounding", mode="before")
    @classmethod
    def _parse_by_kind(cls, values: object, info: ValidationInfo) -> object:
        default = cls.model_fields[str(info.field_name)].default
        return default.parse(values, default.kind)

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError("name each input once")
        if self.caption.colour_shortcut and "colour" not in self.inputs:
            raise ValueError("caption.colour_shortcut needs colour among the inputs")
        needed = self.head.implementation.backbone_type
        if not issubclass(self.backbone.implementation, needed):
            raise ValueError(
                f"the {self.head.kind} head needs a {needed.__name__}, "
                f"which {self.backbone.kind} is not"
            )
        if self.caption.neighbours and issubclass(self.backbone.implementation, PointBackbone):
            raise ValueError("3DJCG's caption head has its neighbours as its context already")
        return self
