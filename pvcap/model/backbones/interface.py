"""What a backbone must do, and the table of those that are built in.

Shapes: B scenes, N points in each, V occupied voxels. Seeds are the points that a point backbone
keeps, each with a feature.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from pydantic import Field
from torch import Tensor, nn

from pvcap.config import ComponentConfig
from pvcap.model.ops.sparse import Backend, VoxelGrid
from pvcap.model.records import Seeds
from pvcap.runtime.registry import Registry


class InputSpec(NamedTuple):
    """What a backbone is told of its input."""

    channels: Sequence[str]
    """The input that each channel belongs to, such as `colour` three times and then `height`."""
    voxel_size: float
    """The side of an input voxel, in metres."""


class BackboneConfig(ComponentConfig):
    """The base of every backbone's settings. A change of kind starts from that kind's defaults."""

    keeps_shared_settings = False


class Backbone(nn.Module, ABC):
    """The base of all backbones. Derive from `VoxelBackbone` or `PointBackbone`.

    Args:
        config: An instance of `config_class`.
        inputs: The input's channels and voxel size.
    """

    config_class: ClassVar[type[BackboneConfig]] = BackboneConfig
    """This kind's settings."""
    width: int
    """The width of the output's features. The constructor must set it."""

    def __init__(self, config: Any, inputs: InputSpec) -> None:
        super().__init__()
        self.config = config
        self.inputs = inputs

    @abstractmethod
    def forward(self, *inputs: Any) -> Any:
        """Features, from the `inputs` that `VoxelBackbone` or `PointBackbone` describes."""


class VoxelBackbone(Backbone):
    """A backbone for VoxelCapNet: it gives features at half the input's resolution."""

    @abstractmethod
    def forward(self, features: Tensor, grid: VoxelGrid) -> Tensor:
        """Encode a batch. No scene's output may depend on another scene, outside training.

        Args:
            features: (V, channels) the inputs of each occupied voxel.
            grid: Those voxels.

        Returns:
            (len(coarse), width) features, for the voxels of `coarse = grid.pooling(2).coarse`.
        """


class PointBackboneConfig(BackboneConfig):
    """The base of the settings of a backbone for 3DJCG."""

    points: int = Field(default=40_000, ge=1, le=1_000_000)
    """How many of a scan's points it reads. Those of a smaller scan repeat."""


class PointBackbone(Backbone):
    """A backbone for 3DJCG: it turns N points of each scene into fewer seeds."""

    config_class: ClassVar[type[BackboneConfig]] = PointBackboneConfig
    """This kind's settings. They must derive from `PointBackboneConfig`."""

    @abstractmethod
    def forward(self, xyz: Tensor, features: Tensor, backend: Backend) -> Seeds:
        """Encode a batch.

        Args:
            xyz: (B, N, 3) the points, in metres.
            features: (B, N, channels) their inputs.
            backend: The kernels to sample and group with.
        """


BACKBONES: Registry[Backbone] = Registry(
    "backbone",
    Backbone,
    {
        "sparseunet": "pvcap.model.backbones.sparse_unet:SparseUNet",
        "ptv2": "pvcap.model.backbones.ptv2:PTv2",
        "swin3d": "pvcap.model.backbones.swin3d:Swin3D",
        "pointnet": "pvcap.model.backbones.pointnet2:PointNet2",
    },
)
"""The backbones, by their `model.backbone.kind`."""
BackboneConfig.registry = BACKBONES
