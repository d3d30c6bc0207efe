"""CAGroup3D's first stage (Wang et al., 2022), which is PVCap's detector.

Voxels vote for centres, and each class groups the voxels and their votes on a grid of its own.
Shapes: V voxels, P proposals, which are the cells of those grids, and C classes.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, elu, smooth_l1_loss

from pvcap.model.heads.detection.assignment import assign_cells, assign_voxels, squared_centerness
from pvcap.model.heads.detection.interface import DetectionHead, DetectionSpec, NMSHeadConfig
from pvcap.model.heads.detection.losses import (
    MAX_LOG_SIZE,
    PRIOR_LOGIT,
    RowLosses,
    focal_loss,
    mean_over_scenes,
)
from pvcap.model.ops.boxes import boxes_from_face_distances, paired_iou
from pvcap.model.ops.sparse import (
    BatchNorm,
    GroupedBatchNorm,
    SubmanifoldConv,
    TransposedConv,
    VoxelGrid,
    mean_by,
)
from pvcap.model.records import DetectionTargets, NetworkOutput, Proposals, Voxels

_CELL_SHARE = 0.15  # a class's cell size, as a share of its mean box
# The semantic score that lets a voxel into a class's grid: at first, and from half-way on.
_FIRST_THRESHOLD = 0.15
_LAST_THRESHOLD = 0.05
_WIDE_STRIDE = 3  # the cell size of a class's second grid, in cells of its first
_VOTE_BETA = 0.04  # metres, where the vote loss turns from squared to linear


class CAGroupConfig(NMSHeadConfig):
    """CAGroup3D's settings."""

    kind: str = "cagroup"
    group_kernel: Literal[3, 5, 7, 9] = 9
    """The side of the kernel on each class's own grid, in cells."""
    wide_kernel: Literal[3, 5, 7, 9] = 5
    """The side of the kernel on each class's grid of three times the cell size."""


@dataclass(frozen=True, eq=False)
class _CellProposals(Proposals):
    grid_class: Tensor
    """(P,) the class on whose grid each cell lies."""
    semantic_logits: Tensor
    """(V, C), for the backbone's voxels."""
    vote_offsets: Tensor
    """(V, 3) from each of them to its vote."""


class CAGroupHead(DetectionHead):
    """Class-aware grouping: each cell of each class's grid proposes a box.

    Args:
        config: Its width and its kernels.
        spec: The width of its input, the number of classes and the voxel size.
    """

    config_class = CAGroupConfig
    cell_sizes: Tensor
    """(C, 3) the cell size of each class's grid, in metres."""
    threshold: Tensor
    """The semantic score that lets a voxel into a class's grid."""

    def __init__(self, config: CAGroupConfig, spec: DetectionSpec) -> None:
        super().__init__(config, spec)
        width = config.width
        num_classes = spec.num_classes
        self._voxel_size = 2 * spec.voxel_size
        self.neck = _linear_norm_elu(spec.in_width, width)
        self.semantic = nn.Linear(width, num_classes)
        offset_layer = nn.Linear(width, 3, bias=False)
        self.vote = nn.Sequential(
            _linear_norm_elu(width, width), _linear_norm_elu(width, width), offset_layer
        )
        self.vote_conv = SubmanifoldConv(width, width, 3)
        self.vote_norm = BatchNorm(width)
        self.grouping = _ClassAwareGrouping(config, num_classes)
        self._output_widths = [num_classes, 1, 6]  # class, centerness, log face distances
        self.out = nn.Linear(width, sum(self._output_widths))
        self.scales = nn.Parameter(torch.ones(num_classes))
        for layer in (self.semantic, self.out, offset_layer):
            nn.init.normal_(layer.weight, std=0.01)
        nn.init.constant_(self.semantic.bias, PRIOR_LOGIT)
        # The seven zeros are for the centerness and the six distances.
        self.out.bias.data = torch.tensor([PRIOR_LOGIT] * num_classes + [0.0] * 7)
        self.register_buffer("cell_sizes", torch.full((num_classes, 3), self._voxel_size))
        self.register_buffer("threshold", torch.tensor(_FIRST_THRESHOLD))

    def fit_to_training_boxes(self, boxes: Tensor, classes: Tensor) -> None:
        """Take each class's cell size from the (K, 6) training `boxes` of those `classes`."""
        for category in classes.unique():
            mean_size = boxes[classes == category, 3:].mean(0)
            self.cell_sizes[category] = (_CELL_SHARE * mean_size).clamp(min=self._voxel_size)

    def set_training_progress(self, progress: float) -> None:
        """Let more voxels into each class's grid, until `progress` is one half."""
        share = min(1, 2 * progress)
        self.threshold.clamp_(max=_FIRST_THRESHOLD + (_LAST_THRESHOLD - _FIRST_THRESHOLD) * share)

    def forward(self, voxels: Voxels) -> Proposals:
        """One proposal for each cell that `voxels` or their votes fill, on each class's grid."""
        voxel_features = self.neck(voxels.features)
        semantic_logits = self.semantic(voxel_features).float()
        vote_offsets = self.vote(voxel_features).float()
        vote_features = elu(self.vote_norm(self.vote_conv(voxel_features, voxels.grid)))

        # Votes stay in their own scene's extent, so that no scene depends on another.
        voxel_scene = voxels.grid.scene
        local_xyz = voxels.xyz - voxels.origins[voxel_scene]
        extents = voxels.xyz_by_scene.amax(1) - voxels.origins
        votes = (local_xyz + vote_offsets.detach()).nan_to_num().clamp(min=0)
        votes = votes.minimum((extents + self._voxel_size)[voxel_scene])

        # A class's members are the voxels that may be of it, and their votes.
        may_be_of_class = semantic_logits.sigmoid() > self.threshold
        may_be_of_class.index_fill_(0, voxels.scene_starts[:-1], True)  # no grid is empty
        # Of the member rows, the first V are the votes, and the rest the voxels themselves.
        member_class, member_rows = may_be_of_class.T.repeat(1, 2).nonzero(as_tuple=True)
        member_xyz = torch.cat([votes, local_xyz])[member_rows]
        member_cells = (member_xyz / self.cell_sizes[member_class]).long()
        member_features = torch.cat([vote_features, voxel_features]).index_select(0, member_rows)

        # All the classes' grids lie in one, as its groups.
        num_scenes = len(voxels.origins)
        member_scene = voxel_scene.repeat(2)[member_rows].add_(member_class, alpha=num_scenes)
        grid, cell_of_member = VoxelGrid.from_cells(
            member_scene,
            member_cells,
            voxels.grid.backend,
            num_groups=self.spec.num_classes,
            scenes_per_group=num_scenes,
        )
        features = self.grouping(member_features, cell_of_member, grid)

        scene = grid.scene % num_scenes
        xyz = voxels.origins[scene] + (grid.cells + 0.5) * self.cell_sizes[grid.group]
        outputs = self.out(features).float()
        class_logits, centerness_logits, log_distances = outputs.split(self._output_widths, 1)
        scales = self.scales.index_select(0, grid.group)[:, None]
        distances = (log_distances * scales).clamp(max=MAX_LOG_SIZE).exp()
        return _CellProposals(
            scene=scene,
            xyz=xyz,
            features=features,
            boxes=boxes_from_face_distances(xyz, distances),
            class_logits=class_logits,
            quality_logits=centerness_logits[:, 0],
            grid_class=grid.group,
            semantic_logits=semantic_logits,
            vote_offsets=vote_offsets,
        )

    def assign(self, output: NetworkOutput, targets: DetectionTargets) -> Tensor:
        """(P,) for each cell of `output`, the box of `targets` that claims it, or -1."""
        cells = output.proposals
        assert isinstance(cells, _CellProposals)
        return assign_cells(cells.xyz, cells.scene, cells.grid_class, targets, output.num_scenes)

    def losses(
        self, output: NetworkOutput, targets: DetectionTargets, assignment: Tensor
    ) -> dict[str, Tensor]:
        """CAGroup3D's five losses of `output`, for `targets` by `assignment`."""
        voxels = output.backbone_output
        cells = output.proposals
        assert isinstance(cells, _CellProposals)
        num_classes = self.spec.num_classes

        box_of_voxel = assign_voxels(voxels, targets, self._voxel_size)
        semantic = focal_loss(cells.semantic_logits, targets.one_hot(box_of_voxel, num_classes))
        true_offsets = targets.boxes_of(targets.object_at)[:, :3] - voxels.xyz
        vote = smooth_l1_loss(cells.vote_offsets, true_offsets, reduction="none", beta=_VOTE_BETA)
        vote = vote.sum(1) * (targets.object_at >= 0)

        class_loss = focal_loss(cells.class_logits, targets.one_hot(assignment, num_classes))
        is_positive = assignment >= 0
        positives = is_positive.nonzero()[:, 0]
        true_boxes = targets.boxes[assignment[positives]]
        centerness = squared_centerness(cells.xyz[positives], true_boxes).sqrt()
        quality = binary_cross_entropy_with_logits(
            cells.quality_logits[positives], centerness, reduction="none"
        )
        box = (1 - paired_iou(cells.boxes[positives], true_boxes)) * centerness

        positive_scene = cells.scene[positives]
        terms = {
            "semantic": RowLosses(semantic, box_of_voxel >= 0, voxels.grid.scene),
            "vote": RowLosses(vote, torch.ones_like(vote), voxels.grid.scene),
            "class": RowLosses(class_loss, is_positive, cells.scene),
            "quality": RowLosses(quality, torch.ones_like(quality), positive_scene),
            "box": RowLosses(box, centerness, positive_scene),
        }
        return mean_over_scenes(terms, output.num_scenes)


def _linear_norm_elu(in_width: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(in_width, width, bias=False), BatchNorm(width), nn.ELU())


class _ClassAwareGrouping(nn.Module):
    """With weights for each class: a large kernel on its grid, beside one on a coarser grid."""

    def __init__(self, config: CAGroupConfig, num_classes: int) -> None:
        super().__init__()
        width = config.width
        self.near = SubmanifoldConv(width, width, config.group_kernel, num_classes, std=0.01)
        self.wide = SubmanifoldConv(width, width, config.wide_kernel, num_classes)
        self.up = TransposedConv(width, width, _WIDE_STRIDE, num_classes)
        self.fuse = SubmanifoldConv(2 * width, width, 1, num_classes)
        self.near_norm = GroupedBatchNorm(width, num_classes)
        self.wide_norm = GroupedBatchNorm(width, num_classes)
        self.up_norm = GroupedBatchNorm(width, num_classes)
        self.fuse_norm = GroupedBatchNorm(width, num_classes)

    def forward(self, members: Tensor, cell_of_member: Tensor, grid: VoxelGrid) -> Tensor:
        pooling = grid.pooling(_WIDE_STRIDE)
        coarse = pooling.coarse
        members = members.float()  # half precision would lose too much in the sums
        near = mean_by(members, cell_of_member, len(grid))
        near = elu(self.near_norm(self.near(near, grid), grid))
        wide = mean_by(members, pooling.parent[cell_of_member], len(coarse))
        wide = elu(self.wide_norm(self.wide(wide, coarse), coarse))
        wide = elu(self.up_norm(self.up(wide, pooling), grid))
        return elu(self.fuse_norm(self.fuse(torch.cat([wide, near], 1), grid), grid))
