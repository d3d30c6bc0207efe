"""Test-time augmentation: reading a scene in several mirrored views, whose votes are pooled."""

from collections.abc import Sequence

import torch

from pvcap.model.config import InputName, ModelConfig
from pvcap.model.ops.upload import upload
from pvcap.model.records import Proposals, SceneTensors

_AXIS_SIGNS = ((1, 1, 1), (-1, -1, 1), (1, -1, 1), (-1, 1, 1))  # of x, y and z, in each view
_VECTOR_INPUTS: tuple[InputName, ...] = ("normal", "offset")  # which a mirror flips too


def mirror_scene(scene: SceneTensors, view: int, config: ModelConfig) -> SceneTensors:
    """One view of a scene. It is also shifted a little, so that coarser voxels fall elsewhere.

    Args:
        scene: The scene itself, which is view 0.
        view: 1, 2 or 3. These mirror both x and y, only y, and only x.
        config: The settings that the scene was prepared with.
    """
    signs = upload(_AXIS_SIGNS[view], scene.xyz.device)
    is_mirrored = signs < 0
    last_cell = scene.cells.amax(0) + view
    cells = torch.where(is_mirrored, last_cell - scene.cells, scene.cells + view)
    mirrored_origin = -(scene.origin + (last_cell + 1) * config.voxel)
    origin = torch.where(is_mirrored, mirrored_origin, scene.origin - view * config.voxel)
    features = scene.features.clone()
    for name in _VECTOR_INPUTS:
        if name in config.inputs:
            first = config.channels.index(name)
            features[:, first : first + 3] *= signs
    return scene._replace(origin=origin, xyz=scene.xyz * signs, cells=cells, features=features)


def pool_views(views: Sequence[Proposals]) -> Proposals:
    """The proposals of `views` 0, 1 and so on, in that order and all in view 0's frame."""
    xyz = []
    boxes = []
    for view, axis_signs in zip(views, _AXIS_SIGNS, strict=False):
        signs = upload(axis_signs, view.xyz.device)
        xyz.append(view.xyz * signs)
        boxes.append(torch.cat([view.boxes[:, :3] * signs, view.boxes[:, 3:]], 1))
    return Proposals(
        scene=torch.cat([view.scene for view in views]),
        xyz=torch.cat(xyz),
        features=torch.cat([view.features for view in views]),
        boxes=torch.cat(boxes),
        class_logits=torch.cat([view.class_logits for view in views]),
        quality_logits=torch.cat([view.quality_logits for view in views]),
        exclusive_classes=views[0].exclusive_classes,
    )
