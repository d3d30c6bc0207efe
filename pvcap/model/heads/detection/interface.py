"""What a detection head must do, and the table of those that are built in.

Shapes are those of `pvcap.model.records`.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from pvcap.config import ComponentConfig
from pvcap.geometry import assign_points_to_boxes, nms
from pvcap.geometry.boxes import ANY_CLASS
from pvcap.model.backbones import VoxelBackbone
from pvcap.model.records import Detections, DetectionTargets, NetworkOutput, Proposals
from pvcap.runtime.registry import Registry


class DetectionHeadConfig(ComponentConfig):
    """The settings that every detection head has."""

    width: PositiveInt = 64
    """The width of its proposals' features."""
    proposals: int = Field(default=256, ge=1, le=2048)
    """The most boxes that the grounding head chooses among. For VoteNet, its clusters."""
    min_score: float = Field(default=0.25, ge=0, le=1)
    """The default threshold of `caption`."""
    even_odds: float | None = Field(default=None, gt=0, lt=1)
    """The raw score at which half of the boxes are right. It makes `caption`'s scores chances."""


class NMSHeadConfig(DetectionHeadConfig):
    """The settings of a head that removes duplicates by non-maximum suppression."""

    nms_iou: float = Field(default=0.5, ge=0, le=1)
    """Of two boxes of one class that overlap by more than this IoU, the fainter goes."""


class DetectionSpec(NamedTuple):
    """What a detection head is told of the network round it."""

    in_width: int
    """The width of the backbone's features."""
    num_classes: int
    """The number of object classes."""
    voxel_size: float
    """The side of an input voxel, in metres. A voxel backbone's output has twice this."""


class DetectionHead(nn.Module, ABC):
    """The base of all detection heads. Only `forward` and `losses` are required.

    Args:
        config: An instance of `config_class`.
        spec: The width of its input, the number of classes and the voxel size.
    """

    config_class: ClassVar[type[DetectionHeadConfig]] = NMSHeadConfig
    """This kind's settings."""
    backbone_type: ClassVar[type] = VoxelBackbone
    """The backbones whose output it takes: `Voxels`, or for `PointBackbone`, `Seeds`."""
    takes_partial_labels: ClassVar[bool] = False
    """Whether its losses heed `DetectionTargets.allowed_classes`, as fine-tuning needs."""
    per_class_weights: ClassVar[tuple[str, ...]] = ()
    """For fine-tuning, the names of the weights whose first rows are one for each class."""
    num_views: int = 1
    """In how many mirrored views, up to 4, a scene is read outside training."""

    def __init__(self, config: Any, spec: DetectionSpec) -> None:
        super().__init__()
        self.config = config
        self.spec = spec

    @abstractmethod
    def forward(self, backbone_output: Any) -> Proposals:
        """Boxes from the `backbone_output`, with features of the width `config.width`."""

    def assign(self, output: NetworkOutput, targets: DetectionTargets) -> Tensor:
        """(P,) the row of `targets` that each of the `output`'s proposals should find, or -1.

        The default suits a head with one proposal for each voxel: it is the object there.
        """
        return targets.object_at

    @abstractmethod
    def losses(
        self, output: NetworkOutput, targets: DetectionTargets, assignment: Tensor
    ) -> dict[str, Tensor]:
        """Scalar losses by name. They are summed, and must reach every weight on any batch.

        Args:
            output: The backbone's output and this head's proposals.
            targets: The batch's true objects. There may be none.
            assignment: From `assign`.
        """

    def suppress(self, candidates: Detections, xyz: np.ndarray, num_views: int) -> Detections:
        """One box for each object of a scene. By default, NMS within each class.

        Args:
            candidates: The scene's proposals that are not too faint.
            xyz: (D, 3) where each was proposed from.
            num_views: How many mirrored views of the scene they are pooled from.
        """
        scores = candidates.class_scores
        kept = nms(candidates.boxes, scores.max(axis=1), scores.argmax(axis=1), self.config.nms_iou)
        return candidates.take(kept)

    def point_masks(
        self, output: NetworkOutput, detections: Detections, xyz: np.ndarray
    ) -> np.ndarray:
        """(N,) each point's row in `detections`, or -1. By default, the smallest box round it.

        Args:
            output: For a batch of one scene.
            detections: That scene's boxes.
            xyz: (N, 3) its points.
        """
        point_classes = np.full(len(xyz), ANY_CLASS, np.int32)
        box_classes = np.zeros(len(detections), np.int32)
        return assign_points_to_boxes(xyz, point_classes, detections.boxes, box_classes)

    def fit_to_training_boxes(self, boxes: Tensor, classes: Tensor) -> None:
        """Called once for a new model, with all (K, 6) training `boxes` and their `classes`."""

    def set_training_progress(self, progress: float) -> None:
        """Called before each supervised step, with the stage's `progress` from 0 to 1."""


DETECTION_HEADS: Registry[DetectionHead] = Registry(
    "detection head",
    DetectionHead,
    {
        "cagroup": "pvcap.model.heads.detection.cagroup:CAGroupHead",
        "faces": "pvcap.model.heads.detection.faces:FacesHead",
        "flat": "pvcap.model.heads.detection.flat:FlatHead",
        "votenet": "pvcap.model.heads.detection.votenet:VoteNetHead",
    },
)
"""The detection heads, by their `model.head.kind`."""
DetectionHeadConfig.registry = DETECTION_HEADS
