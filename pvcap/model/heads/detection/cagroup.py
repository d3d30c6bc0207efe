"""CAGroup3D's first stage: voxels vote for centres, and each class groups them on its own grid."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, elu, smooth_l1_loss

from pvcap.model.config import HeadConfig
from pvcap.model.heads.detection.assignment import assign_cells, smallest_box
from pvcap.model.heads.detection.losses import RARE, focal, paired_iou, scene_mean
from pvcap.model.heads.records import Proposals, Truth, Voxels
from pvcap.model.ops.sparse import Conv, Grid, GroupedNorm, Norm, Up, mean_by

_CELL_SHARE = 0.15  # of the class's mean box
_FIRST_THRESHOLD, _LAST_THRESHOLD = 0.15, 0.05
_WIDE = 3  # times the cell size, on a class's second grid


@dataclass(frozen=True, eq=False)
class _Grouped(Proposals):
    grid_class: Tensor
    """(P,) the class on whose grid each cell lies."""
    semantic_logits: Tensor
    """(M, classes), for the backbone's voxels."""
    offsets: Tensor
    """(M, 3) from each of them to its vote."""


def _hidden(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width, bias=False), Norm(width), nn.ELU())


class CAGroupHead(nn.Module):
    cell_sizes: Tensor
    threshold: Tensor

    def __init__(self, inputs: int, classes: int, config: HeadConfig, voxel: float) -> None:
        """`voxel` is the cell size of the backbone's output."""
        super().__init__()
        width, self._voxel = config.width, voxel
        self.neck = _hidden(inputs, width)
        self.semantic = nn.Linear(width, classes)
        offset = nn.Linear(width, 3, bias=False)
        self.vote = nn.Sequential(_hidden(width, width), _hidden(width, width), offset)
        self.vote_conv, self.vote_norm = Conv(width, width, 3), Norm(width)
        self.grouping = _Grouping(config, classes)
        self._parts = [classes, 1, 6]  # class, centerness, distance to each face
        self.out = nn.Linear(width, sum(self._parts))
        self.scales = nn.Parameter(torch.ones(classes))
        for layer in (self.semantic, self.out, offset):
            nn.init.normal_(layer.weight, std=0.01)
        nn.init.constant_(self.semantic.bias, RARE)
        self.out.bias.data = torch.tensor([RARE] * classes + [0.0] * 7)
        self.register_buffer("cell_sizes", torch.full((classes, 3), voxel))
        self.register_buffer("threshold", torch.tensor(_FIRST_THRESHOLD))

    def fit_cells(self, boxes: Tensor, classes: Tensor) -> None:
        """Take each class's cell size from its training boxes."""
        for category in classes.unique():
            mean = boxes[classes == category, 3:].mean(0)
            self.cell_sizes[category] = (_CELL_SHARE * mean).clamp(min=self._voxel)

    def anneal(self, progress: float) -> None:
        """Let more voxels into each class's grid, until training is half done."""
        now = _FIRST_THRESHOLD + (_LAST_THRESHOLD - _FIRST_THRESHOLD) * min(1, 2 * progress)
        self.threshold.clamp_(max=now)

    def forward(self, voxels: Voxels) -> _Grouped:
        x, scene = self.neck(voxels.features), voxels.grid.scene
        semantic, offsets = self.semantic(x).float(), self.vote(x).float()
        vote_features = elu(self.vote_norm(self.vote_conv(x, voxels.grid)))

        # Votes stay in their own scene's extent, so that no scene depends on another.
        local = voxels.xyz - voxels.origins[scene]
        limits = torch.stack([local[run].amax(0) for run in voxels.runs]) + self._voxel
        votes = (local + offsets.detach()).nan_to_num().clamp(min=0).minimum(limits[scene])
        chosen = semantic.sigmoid() > self.threshold
        chosen[[run.start for run in voxels.runs]] = True  # no class's grid is ever empty
        grid_class, rows = chosen.T.repeat(1, 2).nonzero(as_tuple=True)
        cells = (torch.cat([votes, local])[rows] / self.cell_sizes[grid_class]).long()
        members = torch.cat([vote_features, x]).index_select(0, rows)

        # All the classes' grids lie in one, as its groups.
        shape = len(self.scales), (scenes := len(voxels.origins))
        scene = grid_class * scenes + scene.repeat(2)[rows]
        grid, cell_of_member = Grid.of(scene, cells, voxels.grid.backend, *shape)
        features = self.grouping(members, cell_of_member, grid)

        scene, grid_class = grid.scene % scenes, grid.group
        xyz = voxels.origins[scene] + (grid.cells + 0.5) * self.cell_sizes[grid_class]
        classes, centerness, faces = self.out(features).float().split(self._parts, 1)
        scales = self.scales.index_select(0, grid_class)[:, None]
        below, above = (faces * scales).clamp(max=5).exp().chunk(2, 1)
        boxes = torch.cat([xyz + (above - below) / 2, above + below], 1)
        return _Grouped(
            scene, xyz, features, boxes, classes, centerness[:, 0], grid_class, semantic, offsets
        )

    def losses(self, voxels: Voxels, truth: Truth) -> tuple[Proposals, Tensor, dict[str, Tensor]]:
        """The proposals, the object that each should find (or -1), and the losses."""
        found: _Grouped = self(voxels)
        scenes, classes = len(voxels.origins), len(self.scales)

        scene, inside = voxels.grid.scene, smallest_box(voxels, truth)
        semantic = focal(found.semantic_logits, truth.one_hot(inside, classes))
        centres = torch.cat([truth.boxes[:, :3], truth.boxes.new_zeros(1, 3)])[truth.owner]
        vote = smooth_l1_loss(found.offsets, centres - voxels.xyz, reduction="none", beta=0.04)
        vote = vote.sum(1) * (truth.owner >= 0)

        owner, centerness = assign_cells(found.xyz, found.scene, found.grid_class, truth, scenes)
        category = focal(found.class_logits, truth.one_hot(owner, classes))
        rows = (owner >= 0).nonzero()[:, 0]
        centerness, own_scene = centerness[rows], found.scene[rows]
        quality = binary_cross_entropy_with_logits(
            found.quality_logits[rows], centerness, reduction="none"
        )
        box = (1 - paired_iou(found.boxes[rows], truth.boxes[owner[rows]])) * centerness
        losses = {
            "semantic": scene_mean(semantic, inside >= 0, scene, scenes),
            "vote": scene_mean(vote, torch.ones_like(vote), scene, scenes),
            "class": scene_mean(category, owner >= 0, found.scene, scenes),
            "quality": scene_mean(quality, torch.ones_like(quality), own_scene, scenes),
            "box": scene_mean(box, centerness, own_scene, scenes),
        }
        return found, owner, losses


class _Grouping(nn.Module):
    """With weights for each class: a large kernel on its grid, beside one on a coarser grid."""

    def __init__(self, config: HeadConfig, classes: int) -> None:
        super().__init__()
        width = config.width
        self.near = Conv(width, width, config.group_kernel, classes, std=0.01)
        self.wide = Conv(width, width, config.wide_kernel, classes)
        self.up = Up(width, width, _WIDE, classes)
        self.fuse = Conv(2 * width, width, 1, classes)
        self.near_norm, self.wide_norm, self.up_norm, self.fuse_norm = (
            GroupedNorm(width, classes) for _ in range(4)
        )

    def forward(self, members: Tensor, cell: Tensor, grid: Grid) -> Tensor:
        pooling = grid.pooling(_WIDE)
        coarse = pooling.coarse
        near = elu(self.near_norm(self.near(mean_by(members, cell, len(grid)), grid), grid))
        wide = mean_by(members, pooling.parent[cell], len(coarse))
        wide = elu(self.wide_norm(self.wide(wide, coarse), coarse))
        wide = elu(self.up_norm(self.up(wide, pooling), grid))
        return elu(self.fuse_norm(self.fuse(torch.cat([wide, near], 1), grid), grid))
