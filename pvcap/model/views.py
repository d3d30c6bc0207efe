"""Reading a scene in several mirrored views, whose votes are then pooled."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pvcap.model.config import ModelConfig
from pvcap.model.heads import Proposals
from pvcap.model.inputs import Cloud

_SIGNS = ((1, 1, 1), (-1, -1, 1), (1, -1, 1), (-1, 1, 1))
_VECTORS = ("normal", "offset")


def mirrored(cloud: Cloud, view: int, config: ModelConfig) -> Cloud:
    """View 0 is the cloud itself. Each of the three others mirrors x, y or both.

    They are also shifted by a voxel or so, so that the coarser voxels fall elsewhere.
    """
    signs = cloud.xyz.new_tensor(_SIGNS[view])
    far_side = cloud.cells.amax(0) + view
    cells = torch.where(signs < 0, far_side - cloud.cells, cloud.cells + view)
    ends = -(cloud.origin + (far_side + 1) * config.voxel), cloud.origin - view * config.voxel
    features = cloud.features.clone()
    for name in set(_VECTORS) & set(config.inputs):
        first = config.channels.index(name)  # type: ignore[arg-type]
        features[:, first : first + 3] *= signs
    origin = torch.where(signs < 0, *ends)
    return cloud._replace(origin=origin, xyz=cloud.xyz * signs, cells=cells, features=features)


def pooled(views: Sequence[Proposals]) -> Proposals:
    """The proposals of views 0, 1 and so on, in that order and all in view 0's frame."""
    signs = [views[0].xyz.new_tensor(signs) for signs in _SIGNS]

    def joined(name: str) -> Tensor:
        return torch.cat([getattr(view, name) for view in views])

    boxes = [
        torch.cat([view.boxes[:, :3] * sign, view.boxes[:, 3:]], 1)
        for view, sign in zip(views, signs, strict=False)
    ]
    return replace(
        views[0],
        xyz=torch.cat([view.xyz * sign for view, sign in zip(views, signs, strict=False)]),
        boxes=torch.cat(boxes),
        scene=joined("scene"),
        features=joined("features"),
        class_logits=joined("class_logits"),
        quality_logits=joined("quality_logits"),
    )
